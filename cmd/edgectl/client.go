package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/edged/edged/node/admin"
	"github.com/edged/edged/node/config"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// startupGrace lets a script run edgectl on the line after the one that starts edged.
const startupGrace = 2 * time.Second

type client = adminv1.AdminServiceClient

// call makes a command's body of a function that talks to the daemon.
func (a *app) call(run func(ctx context.Context, c client, args []string) error) func(*cobra.Command, []string) error {
	return callService(a, adminv1.NewAdminServiceClient, run)
}

func callService[C any](a *app, newClient func(grpc.ClientConnInterface) C, run func(context.Context, C, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if a.standIn != nil {
			return run(ctx, newClient(a.standIn), args)
		}
		dir, err := a.dataDir()
		if err != nil {
			return err
		}
		if err := awaitDaemon(ctx, dir); err != nil {
			return err
		}
		conn, err := grpc.NewClient("passthrough:///edged",
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return admin.Dial(ctx, dir) }))
		if err != nil {
			return err
		}
		defer conn.Close()
		err = run(ctx, newClient(conn), args)
		if status.Code(err) == codes.Unavailable {
			return fmt.Errorf("edged on %s has stopped; start it again, and it carries on with what is queued", dir)
		}
		return err
	}
}

// dataDir returns the folder that was named, or else the user's own, or else the system service's.
func (a *app) dataDir() (string, error) {
	if a.dir != "" {
		return a.dir, nil
	}
	own, err := config.UserDir()
	if !exists(own) && exists(config.ServiceDir) {
		return config.ServiceDir, nil
	}
	return own, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// awaitDaemon tries the socket by itself, because gRPC would hide why it cannot be opened.
func awaitDaemon(ctx context.Context, dir string) error {
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		conn, err := admin.Dial(ctx, dir)
		switch {
		case err == nil:
			return conn.Close()
		case errors.Is(err, fs.ErrPermission) && dir == config.ServiceDir:
			return errors.New(`this user may not control the edged service; run "sudo usermod -aG edged $USER" and log in again`)
		case errors.Is(err, fs.ErrPermission):
			return fmt.Errorf("this user may not control edged on %s; run as the folder's owner, or join its group and set group_access = true", dir)
		case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ECONNREFUSED):
			return fmt.Errorf("cannot reach edged on %s: %w; check --dir", dir, err)
		case time.Since(start) < startupGrace:
		case dir == config.ServiceDir:
			return errors.New(`the edged service is not running; start it with "sudo systemctl start edged"`)
		default:
			return fmt.Errorf(`edged is not running on %s; start it with "edged --dir %[1]s", or name its folder with --dir`, dir)
		}
	}
}

// each hands every message of a stream to handle.
func each[T any](stream grpc.ServerStreamingClient[T], handle func(*T) error) error {
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := handle(message); err != nil {
			return err
		}
	}
}
