// Client shows how a program uses the admin API: it queues a file, or follows the inbox.
//
//	go run ./examples/client DIR send FILE PEER
//	go run ./examples/client DIR follow
//
// DIR is the daemon's data folder.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) error {
	sending := len(args) == 4 && args[1] == "send"
	if !sending && (len(args) != 2 || args[1] != "follow") {
		return errors.New("usage: client DIR send FILE PEER, or client DIR follow")
	}
	// The socket's file permissions guard it, so there is no TLS.
	conn, err := grpc.NewClient("unix:"+filepath.Join(args[0], "admin.sock"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	admin := adminv1.NewAdminServiceClient(conn)
	if sending {
		return send(ctx, admin, args[2], args[3])
	}
	return follow(ctx, admin)
}

// send returns once the daemon has a safe copy. FollowTransfers would tell of its delivery.
func send(ctx context.Context, admin adminv1.AdminServiceClient, path, peer string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // after a read error, so that no half file is queued
	stream, err := admin.Submit(ctx)
	if err != nil {
		return err
	}

	// When Send fails, CloseAndRecv tells why.
	header := &adminv1.SubmitHeader{Name: filepath.Base(path), To: []string{peer}}
	sendErr := stream.Send(&adminv1.SubmitRequest{Part: &adminv1.SubmitRequest_Header{Header: header}})
	for sendErr == nil {
		chunk, err := io.ReadAll(io.LimitReader(file, 256<<10))
		if err != nil {
			return err
		}
		if len(chunk) == 0 {
			break
		}
		sendErr = stream.Send(&adminv1.SubmitRequest{Part: &adminv1.SubmitRequest_Chunk{Chunk: chunk}})
	}
	res, err := stream.CloseAndRecv()
	if err != nil {
		return err
	}
	fmt.Println("queued as", res.Transfers[0].Id)
	return nil
}

// follow prints the inbox, and then each file as it arrives.
// A real consumer stores the last Seq that it handled, and passes it as Since when it restarts.
func follow(ctx context.Context, admin adminv1.AdminServiceClient) error {
	stream, err := admin.ListArrivals(ctx, &adminv1.ListArrivalsRequest{Follow: true})
	if err != nil {
		return err
	}
	for {
		res, err := stream.Recv()
		if err != nil {
			return err
		}
		fmt.Printf("%d: %q from %s\n", res.Arrival.Seq, res.Arrival.Path, res.Arrival.Peer)
	}
}
