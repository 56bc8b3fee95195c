package settings

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	fleetv1 "github.com/edged/edged/proto/edged/fleet/v1"
)

// How settings travel, and what a gateway refuses, is tested in package fleet.

func TestLaterFilesOverrideEarlierOnes(t *testing.T) {
	got, want := new(fleetv1.Settings), new(fleetv1.Settings)
	for _, text := range []string{
		"bandwidth_limit = '50 kB/s'\r\n[[watch]]\r\npath = '/a'\r\nto = '@hubs'\r\n[[watch]]\r\npath = '/b'\r\nto = ['x', 'any@hubs']\r\npriority = 'low'",
		"bandwidth_limit = 0\n[[watch]]\npath = '/a/'\nto = 'office'\ndelete = true",
		"# nothing",
	} {
		s, err := parse([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		merge(got, s)
	}
	err := prototext.Unmarshal([]byte(`bandwidth_limit: 0
		watches {path: "/b" to: ["x", "any@hubs"] priority: "low"} watches {path: "/a/" to: "office" delete: true}`), want)
	if err != nil || !proto.Equal(got, want) {
		t.Errorf("got %v, want %v (%v)", got, want, err)
	}
}

func TestTheSettingsOfPreviewsReachAWatchAndOutlastARestore(t *testing.T) {
	s, err := parse([]byte("offer_retention = '2 GB'\n[[watch]]\npath = '/a'\nto = 'x'\ndelete = true\npreview = true\n" +
		"preview_size = 640\noriginals = 'changed'\noffer_retention = '1 GB'"))
	if err != nil {
		t.Fatal(err)
	}
	if f, err := folder(s.Watches[0]); err != nil || s.GetOfferRetention() != 2e9 || f.OfferRetention != 1e9 || f.PreviewSize != 640 || !f.SendChanged {
		t.Errorf("%v is %+v: %v", s, f, err)
	}
	text, _ := format(s)
	if again, err := parse(text); err != nil || !proto.Equal(again, s) {
		t.Errorf("%s is read as %v: %v", text, again, err)
	}
}

func TestAWrongFileIsRefusedWithItsCause(t *testing.T) {
	const watch = "[[watch]]\npath = '/a'\nto = 'x'\n"
	const camera = "[[watch]]\npath = 'http://admin:secret@c/a?pwd=secret'\nto = 'x'\nevery = '1m'\n"
	for text, cause := range map[string]string{
		"\nlisten = 'off'":                              `line 2: "listen" cannot be set from afar`,
		"managed = ['/']":                               "cannot be set from afar",
		"bandwidth_limit = 5 kB":                        "line 1",
		"bandwidth_limit = '8 Mbit'":                    "bytes a second",
		"bandwidth_limit = '1 kB/s'":                    "could cut the gateway off",
		"[[watch]]\npath = 'a'\nto = 'x'":               "absolute path",
		"[[watch]]\npath = '/a'":                        "where the files of /a go",
		"[[watch]]\npath = '/a'\nto = 'some@hubs'":      "any@group",
		"[[watch]]\npath = 'http://c/a'\nto = 'x'":      "how often",
		camera + "delete = true":                        "no files to delete",
		camera + camera:                                 "http://c/a is watched twice",
		strings.Replace(camera, "secret", "sec/ret", 1): "malformed",
		strings.Replace(camera, "to = 'x'", "", 1):      "where the files of http://c/a go",
		watch + "every = '1m'":                          "for a camera's URL",
		watch + "every = 'often'":                       `such as "10m"`,
		watch + watch:                                   "watched twice",
		watch + "fidelity = 'best'":                     "best",
		watch + "fidelity = 'text'\ndelete = true":      "would be lost",
		watch + "priority = 'high'":                     "urgent",
		watch + "originals = 'changed'":                 "preview = true",
		watch + "preview = true\npreview_size = 9":      "from 64",
		watch + "preview = true\noffer_retention = 5":   "only with preview and delete",
		watch + "colour = true":                         "line 4",
		strings.Repeat("# padding\n", maxFile/10+1):     "more than",
	} {
		if _, err := parse([]byte(text)); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.60q: got %v, want %q", text, err, cause)
		}
	}
}

func TestFormatWritesWhatParseRead(t *testing.T) {
	for _, text := range []string{
		"allowance = 0\nbandwidth_limit = 0",
		`allowance = "201 MB"
		allowance_day = 15
		bandwidth_limit = "50 kB/s"
		[[watch]]
		path = "/srv/it's \"here\""
		to = ["any@hubs", "office"]
		fidelity = "bounded"
		max_error = 3
		priority = "urgent"
		newest_first = true
		[[watch]]
		path = "/srv/card"
		to = "office"
		delete = true
		exclude = ["*.thm", "MISC"]
		[[watch]]
		path = "https://192.168.1.21/"
		every = "1h"
		pin = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
		to = "office"
		[[watch]]
		path = "http://admin:secret@192.168.1.20/snapshot.jpg?a=b"
		every = "90s"
		preview = true
		to = "office"`,
	} {
		want, err := parse([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		written, err := format(want)
		if got, parseErr := parse(written); err != nil || parseErr != nil || !proto.Equal(got, want) {
			t.Errorf("%v was written as\n%s\n%v, %v", want, written, err, parseErr)
		}
	}
}
