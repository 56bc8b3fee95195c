package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/status"

	"github.com/edged/edged/cmd/edgectl/internal/drive"
	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

func (a *app) importCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "import DIR",
		Short: "Take the files and receipts that peers have written to a drive",
		Long: `Take the files and receipts that peers have written for this node to the drive mounted on DIR.
Receipts for the files are written to the drive, to be carried back. Importing twice does no harm.`,
		Args: cobra.ExactArgs(1),
		RunE: a.onDrive(func(ctx context.Context, r *driveRun) error { return r.importAll(ctx) }),
	}
}

func (r *driveRun) importAll(ctx context.Context) error {
	res, err := r.admin.ListPeers(ctx, &adminv1.ListPeersRequest{})
	if err != nil {
		return err
	}
	found := false
	for _, listed := range res.Peers {
		p, err := r.peer(listed)
		switch {
		case err != nil:
			return err
		case !p.theirs.Exists():
			continue
		case p.State == admin.Evicted:
			r.line(p, "all its files", "", "the peer is evicted", nil)
		default:
			if err := r.importFrom(ctx, p); err != nil {
				return err
			}
		}
		found = true
	}
	if !found {
		return fmt.Errorf(`%s holds nothing for this node from any of its peers; check the folder, and that both have run "edgectl peer add"`, r.root.Name())
	}
	return nil
}

func (r *driveRun) importFrom(ctx context.Context, p drivePeer) error {
	r.importKey(ctx, p)
	// Receipts go first, since they make room on the drive.
	if err := r.importAnswers(ctx, p); err != nil {
		return err
	}
	files, err := p.theirs.List(drive.File)
	if err != nil {
		return err
	}
	_, writeErr := r.writeKey(ctx, p)
	for _, it := range files {
		res, err := r.importItem(ctx, p, it)
		switch {
		case endsRun(ctx, err):
			return err
		case err != nil:
			r.line(p, p.theirs.Path(it), "", status.Convert(err).Message(), nil)
			continue
		case res.Repeated:
			r.line(p, res.Name, "skipped", res.Error, nil)
		default:
			r.line(p, cmp.Or(res.Name, p.theirs.Path(it)), "arrived", res.Error, nil)
		}
		_, err = p.ours.Write(drive.Item{Kind: drive.Answer, Name: it.Name}, func(put func([]byte) error) (err error) {
			for _, message := range res.Answers {
				err = cmp.Or(err, put(message))
			}
			return err
		})
		writeErr = cmp.Or(writeErr, err)
	}
	if err := cmp.Or(writeErr, p.ours.Sync(), p.theirs.Sync()); err != nil {
		return fmt.Errorf("cannot write the answers for %s to the drive: %w; mend that, and import again", p.Name, err)
	}
	if len(files) > 0 {
		r.say(`Carry the drive back to %s, and run "edgectl import" there for the receipts.`, p.Name)
	} else {
		r.say("The drive has no files from %s, and now has this node's public key for it.", p.Name)
	}
	return nil
}

// importKey only warns of a failure, since the key is mostly known already.
func (r *driveRun) importKey(ctx context.Context, p drivePeer) {
	if !p.theirs.Exists() {
		return
	}
	if _, err := r.importItem(ctx, p, drive.KeyItem); err != nil && !r.app.json {
		fmt.Fprintf(os.Stderr, "edgectl: left out %s's key: %s\n", p.Name, printable(status.Convert(err).Message()))
	}
}

// importAnswers has the answers audited, and deletes them and the files that are settled.
func (r *driveRun) importAnswers(ctx context.Context, p drivePeer) error {
	answers, err := p.theirs.List(drive.Answer)
	if err != nil {
		return err
	}
	for _, it := range answers {
		res, err := r.importItem(ctx, p, it)
		switch t := res.GetTransfer(); {
		case endsRun(ctx, err):
			return err
		case err != nil:
			r.line(p, p.theirs.Path(it), "", status.Convert(err).Message(), nil)
		case t == nil: // settled already
		case t.Status == admin.Delivered:
			r.line(p, t.Name, t.Status, "", admin.Plain(t))
		case t.Status == admin.Failed:
			r.line(p, t.Name, "", t.Error, admin.Plain(t))
		default:
			r.line(p, t.Name, "", "the peer did not take it; export it again", admin.Plain(t))
		}
		if err == nil || errors.Is(err, drive.ErrDamaged) {
			_ = p.theirs.Remove(it) // one that stays does no harm
		}
	}
	queued, err := r.queued(ctx, p)
	if err != nil {
		return err
	}
	var ids []string
	for _, t := range queued {
		ids = append(ids, t.Id)
	}
	_ = p.ours.KeepFiles(ids) // likewise
	return nil
}

func (r *driveRun) importItem(ctx context.Context, p drivePeer, it drive.Item) (*adminv1.ImportResponse, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := r.daemon.Import(ctx)
	if err != nil {
		return nil, err
	}
	err = stream.Send(&adminv1.ImportRequest{Peer: p.Id})
	if err == nil {
		err = p.theirs.Read(it, func(message []byte) error { return stream.Send(&adminv1.ImportRequest{Message: message}) })
	}
	// After EOF, this tells why. After damage, it waits until the daemon has let go of the file.
	res, closeErr := stream.CloseAndRecv()
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return res, closeErr
}
