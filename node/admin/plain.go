package admin

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Plain returns a message as a value for encoding/json, with every field under its name in the API.
// Protobuf's own JSON would quote 64-bit numbers, which scripts then cannot add up.
func Plain(m proto.Message) map[string]any {
	message := m.ProtoReflect()
	fields := message.Descriptor().Fields()
	out := make(map[string]any, fields.Len())
	for i := range fields.Len() {
		field := fields.Get(i)
		name, value := string(field.Name()), message.Get(field)
		switch {
		case field.IsMap():
			items := map[string]any{}
			for key, item := range value.Map().Range {
				items[key.String()] = plainValue(item)
			}
			out[name] = items
		case field.IsList():
			items := make([]any, value.List().Len())
			for j := range items {
				items[j] = plainValue(value.List().Get(j))
			}
			out[name] = items
		case field.HasPresence() && !message.Has(field):
			out[name] = nil
		default:
			out[name] = plainValue(value)
		}
	}
	return out
}

func plainValue(value protoreflect.Value) any {
	message, ok := value.Interface().(protoreflect.Message)
	if !ok {
		return value.Interface()
	}
	if stamp, ok := message.Interface().(*timestamppb.Timestamp); ok {
		return stamp.AsTime()
	}
	return Plain(message.Interface())
}
