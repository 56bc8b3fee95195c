package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/edged/edged/cmd/edgectl/internal/drive"
	"github.com/edged/edged/internal/durable"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// receiptRoom is what a receipt takes on a drive: one of FAT's largest usual clusters.
const receiptRoom = 32 << 10

func (a *app) exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export DIR --to NAME",
		Short: "Write the files that are queued for a peer to a drive, coded and sealed",
		Long: `Write the files that are queued for a peer to the drive mounted on DIR, coded and sealed, in place
of an earlier export. They stay queued until "edgectl import" or a link brings their receipts.

It also writes this node's public key, which a peer that was never linked needs before it can export.`,
		Args: cobra.ExactArgs(1),
	}
	to := cmd.Flags().String("to", "", "the `peer` that the drive goes to")
	_ = cmd.MarkFlagRequired("to")
	cmd.RunE = a.onDrive(func(ctx context.Context, r *driveRun) error {
		res, err := r.admin.GetPeer(ctx, &adminv1.GetPeerRequest{Peer: *to})
		if err != nil {
			return err
		}
		p, err := r.peer(res.Peer)
		if err != nil {
			return err
		}
		return r.exportAll(ctx, p)
	})
	return cmd
}

func (r *driveRun) exportAll(ctx context.Context, p drivePeer) error {
	if err := p.ours.KeepFiles(nil); err != nil {
		return err
	}
	r.importKey(ctx, p)
	hasKey, err := r.writeKey(ctx, p)
	if err != nil {
		return err
	}
	queued, err := r.queued(ctx, p)
	if err != nil {
		return err
	}
	if !hasKey && len(queued) > 0 {
		return errors.Join(p.ours.Sync(), fmt.Errorf(`files are sealed to %s's key, which this node has yet to get: run "edgectl import" on the drive there, bring it back, and export again`, p.Name))
	}
	var files, bytes, written int64
	for i, t := range queued {
		n, err := r.exportOne(ctx, p.ours, p.ours.FileItem(i, t.Id), t, (files+4)*receiptRoom)
		switch {
		case endsRun(ctx, err):
			return err
		case status.Code(err) == codes.NotFound: // delivered meanwhile
		case err != nil:
			r.line(p, t.Name, "", status.Convert(err).Message(), map[string]any{"id": t.Id})
		default:
			files, bytes, written = files+1, bytes+t.Bytes, written+n
			r.line(p, t.Name, "exported", "", map[string]any{"id": t.Id, "bytes": t.Bytes, "wire_bytes": n})
		}
	}
	if err := p.ours.Sync(); err != nil {
		return err
	}
	if len(queued) == 0 {
		r.say("Nothing is queued for %s. The drive has this node's public key, so that it can export to here.", p.Name)
	} else if files > 0 {
		r.say(`Exported %s, %s. Run "edgectl import" on the drive at %s, and then here for the receipts.`, plural(files, "file"), saving(bytes, written), p.Name)
	}
	return nil
}

// exportOne leaves room on the drive for the receipts.
func (r *driveRun) exportOne(ctx context.Context, to *drive.Folder, it drive.Item, t *adminv1.Transfer, room int64) (int64, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return to.Write(it, func(put func([]byte) error) error {
		stream, err := r.daemon.Export(ctx, &adminv1.ExportRequest{Id: t.Id})
		if err != nil {
			return err
		}
		return each(stream, func(res *adminv1.ExportResponse) error {
			if free, err := durable.Free(r.root.Name()); err != nil {
				return err
			} else if free < room+int64(len(res.Message)) {
				return errors.New("the drive is full; export again once the receipts are back")
			}
			return put(res.Message)
		})
	})
}
