package admin

import (
	"testing"

	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func TestReflectionDescribesEveryServiceWithItsImports(t *testing.T) {
	_, server, conn := serve(t)
	for name := range server.GetServiceInfo() {
		// A stream is sent each file only once, so each service gets its own.
		stream, err := reflectionv1.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
		must(t, err)
		must(t, stream.Send(&reflectionv1.ServerReflectionRequest{
			MessageRequest: &reflectionv1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: name},
		}))
		res, err := stream.Recv()
		must(t, err)
		set := new(descriptorpb.FileDescriptorSet)
		for _, data := range res.GetFileDescriptorResponse().GetFileDescriptorProto() {
			file := new(descriptorpb.FileDescriptorProto)
			must(t, proto.Unmarshal(data, file))
			set.File = append(set.File, file)
		}
		files, err := protodesc.NewFiles(set)
		must(t, err)
		_, err = files.FindDescriptorByName(protoreflect.FullName(name))
		must(t, err)
	}
}

func TestReflectionCannotBeCalledFromAfar(t *testing.T) {
	calls := []*adminv1.Call{{Method: reflectionv1.ServerReflection_ServerReflectionInfo_FullMethodName}}
	if checkMethods(calls, true) == nil || checkMethods(calls, false) == nil {
		t.Error("an owner or an admin may call it")
	}
}
