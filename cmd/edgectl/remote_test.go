package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// fillAll gives each string of a message some text, each list an item, and each signed number a value.
func fillAll(m protoreflect.Message, text string, number int64) {
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		switch f := fields.Get(i); {
		case f.IsMap() || f.Message() != nil && f.Message().ParentFile().Package() == "google.protobuf":
		case f.IsList() && f.Message() != nil:
			fillAll(m.Mutable(f).List().AppendMutable().Message(), text, number)
		case f.Message() != nil:
			fillAll(m.Mutable(f).Message(), text, number)
		case f.Kind() == protoreflect.StringKind && f.IsList():
			m.Mutable(f).List().Append(protoreflect.ValueOfString(text))
		case f.Kind() == protoreflect.StringKind:
			m.Set(f, protoreflect.ValueOfString(text))
		case f.Kind() == protoreflect.Int64Kind && !f.IsList():
			m.Set(f, protoreflect.ValueOfInt64(number*int64(i%2)))
		}
	}
}

// anyReplies has a reply to each method of the admin and fleet services.
func anyReplies(t *testing.T, fill func(protoreflect.Message)) (replies []*adminv1.Reply) {
	for _, file := range []protoreflect.FileDescriptor{adminv1.File_edged_admin_v1_admin_proto, adminv1.File_edged_admin_v1_fleet_proto} {
		service := file.Services().Get(0)
		for i := range service.Methods().Len() {
			method := service.Methods().Get(i)
			kind, err := protoregistry.GlobalTypes.FindMessageByName(method.Output().FullName())
			if err != nil {
				t.Fatal(err)
			}
			res := kind.New()
			fill(res)
			data, _ := proto.Marshal(res.Interface())
			replies = append(replies, &adminv1.Reply{Method: "/" + string(service.FullName()) + "/" + string(method.Name()), Responses: [][]byte{data}})
		}
	}
	return replies
}

func TestWhateverAGatewayAnswersIsPrintedAsText(t *testing.T) {
	const text = "marker\x1b[2J\r\u009b\u202e"
	out, err := os.Create(filepath.Join(t.TempDir(), "out"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	defer func(stdout, stderr *os.File) { os.Stdout, os.Stderr = stdout, stderr }(os.Stdout, os.Stderr)
	os.Stdout, os.Stderr = out, out
	arguments := map[string]string{
		"queue retry": "--all", "queue cancel": "--all", "queue set": "--all --priority=low", "repair": "dismiss", "fleet configure": "a",
		"fleet invite": "a", "fleet set": "a --admin", "fleet revoke": "a", "fleet reinstate": "a", "fleet remove": "a",
	}
	for _, fill := range []func(protoreflect.Message){
		func(protoreflect.Message) {},
		func(m protoreflect.Message) { fillAll(m, text, 1) },
		func(m protoreflect.Message) { fillAll(m, text, -1) },
	} {
		for _, a := range []*app{{}, {json: true}} {
			for _, command := range remoteCommands {
				c := &adminv1.RemoteCommand{State: admin.Answered, Words: strings.Fields(command + " " + arguments[command]), Replies: anyReplies(t, fill)}
				if err := a.printAnswer(t.Context(), c); err != nil {
					a.printError(err)
				}
			}
			a.printError(a.printAnswer(t.Context(), &adminv1.RemoteCommand{State: admin.Failed, Error: text}))
		}
	}
	printed, _ := os.ReadFile(out.Name())
	for line := range strings.Lines(string(printed)) {
		obeyed := func(r rune) bool { return r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
		if strings.ContainsFunc(line, obeyed) || strings.Contains(line, "usage:") {
			t.Errorf("%q", line)
		}
	}
	if strings.Count(string(printed), "marker") < len(remoteCommands) {
		t.Errorf("too little was printed: %s", printed)
	}
}
