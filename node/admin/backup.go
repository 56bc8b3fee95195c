package admin

import (
	"bytes"
	"context"
	"slices"

	"google.golang.org/grpc"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// Backup streams a backup.
func (s *Service) Backup(_ *adminv1.BackupRequest, stream grpc.ServerStreamingServer[adminv1.BackupResponse]) error {
	return s.Node.DB().Backup(backupWriter{stream})
}

type backupWriter struct {
	stream grpc.ServerStreamingServer[adminv1.BackupResponse]
}

func (w backupWriter) Write(p []byte) (n int, err error) {
	for chunk := range slices.Chunk(p, 256<<10) {
		// gRPC may read a message after Send has returned.
		if err := w.stream.Send(&adminv1.BackupResponse{Chunk: bytes.Clone(chunk)}); err != nil {
			return n, err
		}
		n += len(chunk)
	}
	return n, nil
}

// DismissRepair withdraws the report of a repair.
func (s *Service) DismissRepair(context.Context, *adminv1.DismissRepairRequest) (*adminv1.DismissRepairResponse, error) {
	return new(adminv1.DismissRepairResponse), s.Node.DismissRepair()
}
