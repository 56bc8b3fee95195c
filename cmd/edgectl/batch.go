package main

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/edged/edged/internal/manifest"
	"github.com/edged/edged/node/admin"
	"github.com/edged/edged/node/delivery"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
	"github.com/edged/edged/storage/inbox"
)

// A batch gathers what the daemon has queued of a folder, for its manifest.
type batch struct {
	mu      sync.Mutex
	entries []manifest.Entry
	failed  bool
}

// asBatch makes a batch of the files that were found in root, and adds its manifest.
func asBatch(root string, members []source) ([]source, error) {
	if info, err := os.Stat(root); err != nil || !info.IsDir() || len(members) == 0 {
		return nil, fmt.Errorf("--batch needs folders with files in them, and %s is none", root)
	}
	folder, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	b, names := new(batch), make([]manifest.Entry, len(members))
	for i := range members {
		members[i].batch, members[i].role, names[i].Name = b, inbox.Member, inbox.ValidName(members[i].name)
	}
	if _, err := manifest.Format(names); err != nil {
		return nil, fmt.Errorf("%s: %w", root, err)
	}
	return append(members, source{path: root, name: filepath.Base(folder) + manifest.Suffix, batch: b, role: inbox.Manifest}), nil
}

func (b *batch) add(s submission) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.err != nil {
		b.failed = true
		return
	}
	e := manifest.Entry{Name: inbox.ValidName(s.name)}
	_, err := hex.Decode(e.SHA256[:], []byte(s.transfers[0].Sha256))
	b.entries, b.failed = append(b.entries, e), b.failed || err != nil
	for _, t := range s.transfers {
		b.failed = b.failed || t.Status == admin.Failed
	}
}

// submitManifest follows the submission of all the batch's members.
func (s *sender) submitManifest(ctx context.Context, c client, src source) ([]*adminv1.Transfer, error) {
	if src.batch.failed {
		return nil, errors.New("the batch is not complete, since a file of it failed; mend that, and send the folder again")
	}
	text, err := manifest.Format(src.batch.entries)
	if err != nil {
		return nil, err
	}
	stream, err := c.Submit(ctx)
	if err != nil {
		return nil, err
	}
	// When Send fails, CloseAndRecv tells why.
	_ = stream.Send(&adminv1.SubmitRequest{Part: &adminv1.SubmitRequest_Header{Header: s.header(src, int64(len(text)), time.Now())}})
	_ = stream.Send(&adminv1.SubmitRequest{Part: &adminv1.SubmitRequest_Chunk{Chunk: text}})
	res, err := stream.CloseAndRecv()
	return res.GetTransfers(), err
}

// sendWhole sends again all of each batch whose manifest a peer has refused, because
// it has handled and deleted the files that an earlier version of the folder had.
func (s *sender) sendWhole(ctx context.Context, a *app, c client, sources []source, refused []*adminv1.Transfer) (err error) {
	for _, t := range refused {
		of := sources[slices.IndexFunc(sources, func(src source) bool { return src.role == inbox.Manifest && inbox.ValidName(src.name) == t.Name })].batch
		of.entries = nil
		again := *s
		again.to, again.again = []string{t.Peer}, true
		_, cancelErr := c.CancelTransfer(ctx, &adminv1.CancelTransferRequest{Id: t.Id})
		err = errors.Join(err, cancelErr, again.send(ctx, a, c, slices.DeleteFunc(slices.Clone(sources), func(src source) bool { return src.batch != of })))
	}
	return err
}

// checkFolder checks that a folder holds the files of a batch, and no others.
func checkFolder(b *delivery.Batch, root string) error {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return fmt.Errorf("the receipt is for a folder, and %s is none", root)
	}
	found := map[string]string{}
	for _, src := range findSources(root) {
		if src.err != nil {
			return src.err
		}
		_, rel, _ := strings.Cut(inbox.ValidName(src.name), "/")
		found[path.Join(b.Folder, rel)] = src.path
	}
	for _, e := range b.Files {
		file, ok := found[e.Name]
		if !ok {
			return fmt.Errorf("the receipt lists %s, which %s lacks", e.Name, root)
		}
		if sum, err := hashFile(file); err != nil {
			return err
		} else if sum != e.SHA256 {
			return fmt.Errorf("the receipt is not for the bytes of %s", file)
		}
		delete(found, e.Name)
	}
	for _, file := range found {
		return fmt.Errorf("the receipt does not list %s", file)
	}
	return nil
}

func hashFile(name string) (sum [sha256.Size]byte, err error) {
	file, err := os.Open(name)
	if err != nil {
		return sum, err
	}
	defer file.Close()
	h := sha256.New()
	_, err = io.Copy(h, file)
	return [sha256.Size]byte(h.Sum(nil)), err
}
