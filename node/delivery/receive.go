package delivery

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"image"
	"io"
	"math"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/internal/wake"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/inbox"
)

var errPartOrder = errors.New("a part is out of place or malformed")

func (in *incoming) transfer() inbox.Transfer {
	return inbox.Transfer{Peer: in.Scope.From, Epoch: in.Scope.Transfer.Epoch, Counter: in.Scope.Transfer.Counter}
}

// receive puts the file into the inbox, unless it has been there before, and
// returns its receipt.
func (in *incoming) receive() (*peerv1.Signed, error) {
	x := in.s.x
	release, err := in.claim()
	if err != nil {
		return nil, err
	}
	defer release()

	// This comes before any refusal, so that one means "I do not have it".
	if stored, err := x.opt.Inbox.Receipt(in.transfer()); err != nil {
		return nil, err
	} else if stored != nil {
		receipt := new(peerv1.Signed)
		return receipt, proto.Unmarshal(stored, receipt)
	}
	if err := in.admit(); err != nil {
		return nil, err
	}
	staged, err := x.opt.Inbox.Stage(in.transfer(), in.rebuiltLimit(), int64(in.Header.GetSize()))
	if err != nil {
		return nil, err
	}
	defer staged.Close()
	log, closeLog, err := in.openLog()
	if err != nil {
		return nil, err
	}
	receipt, err := in.rebuild(log, staged)
	_, useless := errors.AsType[*RefusalError](err)
	closeLog(err == nil || useless)
	if _, unpaired := x.opt.Peers.Get(in.s.peer); unpaired != nil { // meanwhile, so nobody will resume it
		x.opt.Inbox.DropPartials(in.s.peer)
	}
	return receipt, err
}

func (in *incoming) admit() error {
	x := in.s.x
	p, err := x.opt.Peers.Trusted(in.s.peer)
	switch {
	case err != nil:
		return err
	case !p.Direction.Receives():
		return refuse(peerv1.Reason_REASON_NOT_ACCEPTED, "it is set to take no files from this node")
	case in.Header.GetSize() > uint64(x.opt.Config.MaxFileSize):
		return refuse(peerv1.Reason_REASON_TOO_LARGE, "it takes files of at most %d bytes", x.opt.Config.MaxFileSize)
	}
	return nil
}

// rebuiltLimit is the room set aside for the file. A lossy image can compress
// worse than its original did; past the limit it is sent exactly instead.
func (in *incoming) rebuiltLimit() int64 {
	size := int64(in.Header.GetSize())
	if in.Header.GetLossy() {
		size += 1<<20 + 8*min(size, 32<<20)
	}
	return size
}

func (in *incoming) openLog() (log *frameLog, closeLog func(remove bool), err error) {
	x, size := in.s.x, int64(in.Header.GetSize())
	log = &frameLog{limit: codedLimit(size), grown: wake.New()}
	if size <= smallFile && x.frameMemory.TryAcquire(log.limit) {
		return log, func(bool) { x.frameMemory.Release(log.limit) }, nil
	}
	if log.file, err = x.opt.Inbox.Partial(in.transfer()); err != nil {
		return nil, nil, err
	}
	return log, func(remove bool) {
		if remove {
			_ = log.file.Remove() // else it goes when the sender's floor passes it
		} else {
			log.file.Close()
		}
	}, nil
}

// rebuild decodes the frames as they come, and commits the result.
func (in *incoming) rebuild(log *frameLog, staged *inbox.Staged) (*peerv1.Signed, error) {
	if err := in.agreeOnStart(log); err != nil {
		return nil, err
	}
	var result *codec.Result
	decoded := make(chan struct{})
	go func() {
		defer close(decoded)
		var err error
		if result, err = in.decode(log, staged); err != nil {
			in.cancel(err)
		}
	}()
	trailer, err := in.readFrames(log)
	in.stopListening()
	if err != nil {
		in.cancel(err)
	}
	<-decoded
	if result == nil {
		return nil, context.Cause(in.ctx)
	}
	var file *io.SectionReader
	var m measure
	if err == nil {
		file, m, err = check(result, staged, trailer)
	}
	arrival := inbox.Arrival{Route: result.Route, Fidelity: result.Fidelity.String()}
	exact := result.Fidelity == codec.Exact
	result.Close() // others can decode while the disk works
	if err != nil {
		return nil, err
	}
	if exact {
		arrival.SHA256 = inbox.Hash(m.digest)
	} else if arrival.SHA256, err = hashFile(file); err != nil {
		return nil, err
	}
	return in.commit(staged, arrival, m, trailer)
}

func (in *incoming) agreeOnStart(log *frameLog) error {
	if !in.Header.GetAsk() {
		return log.begin(false)
	}
	in.s.post(in.reply(&peerv1.Answer{Body: &peerv1.Answer_Held{Held: log.scan()}}))
	part, err := in.nextPart(nil) // the sender may have other files to finish first
	if err != nil {
		return err
	}
	if part.GetStart() == nil {
		return errPartOrder
	}
	return log.begin(part.GetStart().GetResume())
}

// readFrames fills the log, up to the trailer.
func (in *incoming) readFrames(log *frameLog) (*peerv1.Trailer, error) {
	// The decoder holds memory that other peers need, so a sender may not dawdle.
	patience := 10 * in.s.x.opt.Config.ProgressTimeout
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	for {
		in.received.Store(log.length())
		part, err := in.nextPart(timeout.C)
		if err != nil {
			return nil, err
		}
		if signed := part.GetTrailer(); signed != nil {
			log.finish()
			in.whole.Store(true)
			return in.Trailer(signed)
		}
		f := part.GetFrame()
		if f == nil || f.GetKind() > math.MaxUint8 || len(f.GetData()) > codec.MaxFrame {
			return nil, errPartOrder
		}
		if err := log.append(codec.Frame{Kind: codec.Kind(f.GetKind()), Data: f.GetData()}); err != nil {
			return nil, err
		}
		timeout.Reset(patience)
	}
}

var stagedWriters = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

func (in *incoming) decode(log *frameLog, staged io.Writer) (*codec.Result, error) {
	x, w := in.s.x, stagedWriters.Get().(*bufio.Writer)
	w.Reset(staged)
	defer stagedWriters.Put(w)
	result, err := codec.Decode(in.ctx, w, func() (codec.Frame, error) { return log.next(in.ctx) }, codec.DecodeOptions{
		Models:  x.opt.Models.Get,
		Budget:  x.receiveBudget,
		MaxSize: max(1, in.rebuiltLimit(), int64(in.Header.GetSize())),
		Preview: func(picture image.Image) { in.preview.Store(&picture) },
	})
	switch {
	case errors.Is(err, codec.ErrUnknownModel):
		return nil, refuse(peerv1.Reason_REASON_UNKNOWN_MODEL, "it does not have the model")
	case errors.Is(err, codec.ErrTooLarge):
		return nil, refuse(peerv1.Reason_REASON_UNDECODABLE, "the image is too large for it to rebuild")
	case errors.Is(err, codec.ErrCorrupt):
		return nil, refuse(peerv1.Reason_REASON_UNDECODABLE, "it could not decode the file")
	case err != nil:
		return nil, err
	}
	if err := w.Flush(); err != nil {
		result.Close()
		return nil, err
	}
	return result, nil
}

// check measures what it reads back from the disk, and passes it only if that
// is what the sender meant. So an honest receiver's faults end in refusals,
// never in a false receipt.
func check(result *codec.Result, staged *inbox.Staged, trailer *peerv1.Trailer) (*io.SectionReader, measure, error) {
	file, err := staged.Finish()
	if err != nil {
		return nil, measure{}, err
	}
	if file.Size() <= smallFile { // one read, not one for each sample
		whole := make([]byte, file.Size())
		if _, err := io.ReadFull(file, whole); err != nil {
			return nil, measure{}, err
		}
		file = container.InMemory(whole)
	}
	m, err := measureFile(result, file, trailer.GetChallenge())
	if err != nil || !bytes.Equal(m.digest, trailer.GetDigest()) {
		return nil, m, errors.Join(refuse(peerv1.Reason_REASON_UNDECODABLE, "the file that it rebuilt failed its hash"), err)
	}
	return file, m, nil
}

// commit signs the receipt, and stores it with the file.
func (in *incoming) commit(staged *inbox.Staged, arrival inbox.Arrival, m measure, trailer *peerv1.Trailer) (*peerv1.Signed, error) {
	x, h := in.s.x, in.Header
	p, err := x.opt.Peers.Trusted(in.s.peer) // it may have been evicted meanwhile
	if err != nil {
		return nil, err
	}
	arrival.PeerName, arrival.Name, arrival.WireBytes = p.Name, string(h.GetName()), in.cost.Load()
	if h.GetModified() != 0 {
		arrival.ModTime = time.Unix(0, h.GetModified())
	}
	r := &peerv1.Receipt{Subject: subject(h.GetName(), h.GetSize(), trailer), Proof: m.proof, Coding: h.GetCoding()}
	SetSamples(r, m.samples.Values)
	receipt := SignReceipt(x.key, in.Scope, r)
	if _, err := staged.Commit(arrival, marshal(receipt), in.Scope.Transfer.Counter-h.GetAboveFloor()); err != nil {
		return nil, err
	}
	return receipt, nil
}

func hashFile(file *io.SectionReader) ([sha256.Size]byte, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, io.NewSectionReader(file, 0, file.Size()))
	return [sha256.Size]byte(sum.Sum(nil)), err
}
