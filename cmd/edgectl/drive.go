package main

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/edged/edged/cmd/edgectl/internal/drive"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// A driveRun is one run of export or import. edgectl reads and writes the drive
// itself, so the daemon needs no right to it.
type driveRun struct {
	app    *app
	admin  client
	daemon adminv1.DriveServiceClient
	root   *os.Root
	self   identity.ID

	failed   int
	printErr error
}

// A drivePeer is a peer, and what the two nodes have written for each other.
type drivePeer struct {
	*adminv1.Peer
	ours, theirs *drive.Folder
}

func (a *app) onDrive(run func(context.Context, *driveRun) error) func(*cobra.Command, []string) error {
	newRun := func(conn grpc.ClientConnInterface) *driveRun {
		return &driveRun{app: a, admin: adminv1.NewAdminServiceClient(conn), daemon: adminv1.NewDriveServiceClient(conn)}
	}
	return callService(a, newRun, func(ctx context.Context, r *driveRun, args []string) (err error) {
		if r.root, err = os.OpenRoot(args[0]); err != nil {
			return fmt.Errorf("%w; name the folder where the drive is mounted", err)
		}
		defer r.root.Close()
		node, err := r.admin.GetStatus(ctx, &adminv1.GetStatusRequest{})
		if err != nil {
			return err
		}
		if r.self, err = identity.ParseID(node.Id); err != nil {
			return err
		}
		if err = run(ctx, r); err == nil && r.failed > 0 {
			return fmt.Errorf("%s failed; nothing is lost, since a file stays queued at its sender until its receipt is back", plural(r.failed, "file"))
		}
		return cmp.Or(err, r.printErr)
	})
}

func (r *driveRun) peer(p *adminv1.Peer) (drivePeer, error) {
	id, err := identity.ParseID(p.Id)
	return drivePeer{p, drive.NewFolder(r.root, r.self, id), drive.NewFolder(r.root, id, r.self)}, err
}

// writeKey reports whether this node has the peer's key in turn.
func (r *driveRun) writeKey(ctx context.Context, p drivePeer) (hasTheirs bool, err error) {
	res, err := r.daemon.GetKeyMessage(ctx, &adminv1.GetKeyMessageRequest{Peer: p.Id})
	if err != nil {
		return false, err
	}
	_, err = p.ours.Write(drive.KeyItem, func(put func([]byte) error) error { return put(res.Message) })
	return res.HasPeerKey, err
}

// queued returns the transfers for a peer that have not failed, oldest first.
func (r *driveRun) queued(ctx context.Context, p drivePeer) (list []*adminv1.Transfer, err error) {
	stream, err := r.admin.ListTransfers(ctx, &adminv1.ListTransfersRequest{})
	if err != nil {
		return nil, err
	}
	err = each(stream, func(res *adminv1.ListTransfersResponse) error {
		if t := res.Transfer; t.Peer == p.Name && t.Status != admin.Failed {
			list = append(list, t)
		}
		return nil
	})
	return list, err
}

// line prints the outcome for one file. why makes it a failure.
func (r *driveRun) line(p drivePeer, name, outcome, why string, more map[string]any) {
	if why != "" {
		r.failed++
		outcome = admin.Failed
	}
	fields := map[string]any{}
	if more != nil {
		fields = more
	}
	fields["peer"], fields["name"], fields["status"], fields["error"] = p.Name, name, outcome, why
	warning, _ := fields["warning"].(string)
	r.printErr = cmp.Or(r.printErr, r.app.print(fields, "%s: %s: %s", p.Name, name, withReason(outcome, cmp.Or(why, warning))))
}

// say prints what to do next, unless the output is for a program.
func (r *driveRun) say(format string, args ...any) {
	if !r.app.json {
		r.printErr = cmp.Or(r.printErr, r.app.print(nil, format, args...))
	}
}

// endsRun reports whether every further file would meet the same error.
func endsRun(ctx context.Context, err error) bool {
	return ctx.Err() != nil || status.Code(err) == codes.Unavailable
}
