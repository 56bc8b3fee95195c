package delivery

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/internal/taken"
	"github.com/edged/edged/node/internal/allowance"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/inbox"
	"github.com/edged/edged/storage/preview"
)

var errPartOrder = errors.New("a part is out of place or malformed")

func (in *incoming) transfer() inbox.Transfer {
	return inbox.Transfer{Peer: in.Scope.From, Epoch: in.Scope.Transfer.Epoch, Counter: in.Scope.Transfer.Counter}
}

// receive puts the file into the inbox, unless it has been there before, and
// returns the answer with its receipt.
func (in *incoming) receive() (*peerv1.Answer, error) {
	x := in.s.x
	if in.earlierStored != nil {
		<-in.earlierStored // which has no more parcels coming
	}
	release, err := in.claim()
	if err != nil {
		return nil, err
	}
	defer release()

	// This comes before any refusal, so that one means "I do not have it".
	if answer, err := in.answerRepeat(); answer != nil || err != nil {
		if in.repeated = answer != nil; in.repeated {
			err = cmp.Or(err, in.dropOffer())
		}
		return answer, err
	}
	if err := in.admit(); err != nil {
		return nil, err
	}
	staged, err := x.opt.Inbox.Stage(in.transfer(), int64(in.Header.GetSize()), in.rebuiltLimit())
	if err != nil {
		return nil, err
	}
	defer staged.Close()
	closeFrames, err := in.openFrames()
	if err != nil {
		return nil, err
	}
	answer, err := in.rebuild(staged)
	_, useless := errors.AsType[*RefusalError](err)
	closeFrames(err == nil || useless)
	if _, unpaired := x.opt.Peers.Get(in.s.peer); unpaired != nil { // meanwhile, so nobody will resume it
		x.opt.Inbox.DropPartials(in.s.peer)
	}
	return answer, err
}

// answerRepeat returns nil for a file that has not come before. A sender that
// was put back from a copy asks again for what it has settled, or under a new ID.
func (in *incoming) answerRepeat() (*peerv1.Answer, error) {
	x := in.s.x
	stored, storedErr := x.opt.Inbox.Receipt(in.transfer())
	if stored != nil && in.isPreview() && in.listed() == preview.Gone {
		return nil, inbox.ErrSettled // a repair has kept the receipt and lost the preview, which needs a new transfer
	}
	if stored != nil {
		signed := new(peerv1.Signed)
		return in.answer(signed, stored), proto.Unmarshal(stored.Body, signed)
	}
	if in.Header.GetFingerprint() == nil {
		return nil, storedErr
	}
	earlier, err := x.opt.Inbox.Earlier(in.s.peer, in.Header.GetFingerprint())
	if earlier == nil {
		return nil, cmp.Or(err, storedErr)
	}
	r := new(peerv1.Receipt)
	if err := proto.Unmarshal(earlier.Body, r); err != nil {
		return nil, err
	}
	return in.answer(SignReceipt(x.key, in.Scope, r), earlier), nil
}

func (in *incoming) answer(signed *peerv1.Signed, stored *inbox.Receipt) *peerv1.Answer {
	a := &peerv1.Answer{Body: &peerv1.Answer_Receipt{Receipt: signed}, Mark: markProto(stored.Mark), Declined: in.declined}
	a.Fetched = in.isPreview() && in.listed() == preview.Requested
	if !in.s.AnswersAtOnce() {
		a.Lineage = in.s.x.lineage(in.s.peer)
	}
	if stored.Path != string(in.Header.GetName()) {
		a.StoredAs = strings.ToValidUTF8(stored.Path, "\ufffd")
	}
	return a
}

func (in *incoming) admit() error {
	x := in.s.x
	if x.noteOutdated(in.s.peer, in.fromOutdated()); in.fromOutdated() {
		return errOutdatedSender
	}
	p, err := x.opt.Peers.Trusted(in.s.peer)
	stage, _ := x.opt.Allowance.Room()
	switch {
	case err != nil:
		return err
	case !p.Direction.Receives() && !p.Listing.Direction.Receives():
		// One of the two rosters is behind, and it may be ours. So the sender must not give up.
		return refuse(peerv1.Reason_REASON_UNSPECIFIED, "by its roster, no rule of the fleet lets this node send to it")
	case !p.Direction.Receives():
		return refuse(peerv1.Reason_REASON_NOT_ACCEPTED, "it is set to take no files from this node")
	case in.Header.GetSize() > uint64(x.opt.Config.MaxFileSize):
		return refuse(peerv1.Reason_REASON_TOO_LARGE, "it takes files of at most %d bytes", x.opt.Config.MaxFileSize)
	case stage != allowance.AllFiles && in.s.traits.Metered:
		return refuse(peerv1.Reason_REASON_FULL, "its allowance is spent")
	case inbox.CheckTags(in.Header.GetTags()) != nil:
		return refuse(peerv1.Reason_REASON_NOT_ACCEPTED, "it does not take these tags")
	}
	return in.admitOffer()
}

// rebuiltLimit is the most that the file may take. A lossy image can compress
// worse than its original did; past the limit it is sent exactly instead.
func (in *incoming) rebuiltLimit() int64 {
	size := int64(in.Header.GetSize())
	if in.Header.GetLossy() {
		size += 1<<20 + 8*min(size, 32<<20)
	}
	return size
}

func (in *incoming) openFrames() (closeFrames func(remove bool), err error) {
	x, frames, size := in.s.x, &in.frames, int64(in.Header.GetSize())
	frames.limit = codedLimit(size)
	// A sender that asks has been cut off before, and may be again.
	if size <= smallFile && !in.Header.GetAsk() && x.receiveFrameMemory.TryAcquire(frames.limit) {
		return func(bool) { x.receiveFrameMemory.Release(frames.limit) }, nil
	}
	if frames.file, err = x.opt.Inbox.Partial(in.transfer()); err != nil {
		return nil, err
	}
	return func(remove bool) {
		if remove {
			_ = frames.file.Remove() // else it goes when the sender's floor passes it
		} else {
			frames.file.Close()
		}
	}, nil
}

// rebuild stores all the frames, decodes them, and commits the result.
func (in *incoming) rebuild(staged *inbox.Staged) (*peerv1.Answer, error) {
	if err := in.agreeOnStart(); err != nil {
		return nil, err
	}
	in.cost.Add(in.frames.size.Load()) // what earlier attempts have brought
	trailer, err := in.readFrames(staged)
	in.stopListening()
	if err != nil {
		return nil, err
	}
	if err := in.awaitReference(); err != nil {
		return nil, err
	}
	starting, ended := in.s.x.guardAgainstCrash(in.Scope.bytes())
	defer ended()
	result, err := in.decode(staged, starting)
	if err != nil {
		return nil, err
	}
	file, m, err := check(result, staged, trailer)
	arrival := inbox.Arrival{Format: result.Route, Fidelity: result.Fidelity.String()}
	exact, coding := result.Fidelity == codec.Exact, in.Header.GetCoding()
	if result.Referenced {
		coding = cmp.Or(proto.CloneOf(coding), new(peerv1.Coding))
		coding.Referenced = true
	}
	result.Close() // others can decode while the disk works
	if err != nil {
		return nil, err
	}
	if in.batchRole() == inbox.Manifest {
		if in.members, err = in.findMembers(file); err != nil {
			return nil, err
		}
	}
	if h := in.Header; h.Modified != nil {
		arrival.ModTime = time.Unix(0, h.GetModified())
	}
	arrival.Taken = taken.Of(file, arrival.ModTime)
	if exact {
		arrival.SHA256 = inbox.Hash(m.digest)
	} else if arrival.SHA256, err = hashFile(file); err != nil {
		return nil, err
	}
	return in.commit(staged, arrival, coding, m, trailer)
}

func (in *incoming) agreeOnStart() error {
	resume := in.Header.GetResume()
	switch {
	case in.Header.GetAsk():
		held := in.frames.scan()
		held.Preview = in.listed() == preview.Offered
		in.s.post(in.reply(&peerv1.Answer{Body: &peerv1.Answer_Held{Held: held}}))
	case resume == nil:
		return in.frames.begin(false)
	}
	part, err := in.nextPart(nil) // the sender may have other files to finish first
	if err != nil {
		return err
	}
	if part.GetStart() == nil {
		return errPartOrder
	}
	if resume != nil {
		return in.frames.resumeAt(resume)
	}
	return in.frames.begin(part.GetStart().GetResume())
}

// readFrames stores the frames, up to the trailer.
func (in *incoming) readFrames(staged *inbox.Staged) (*peerv1.Trailer, error) {
	// The file has room set aside that other peers need, so a sender may not dawdle.
	patience := 10 * in.s.x.opt.Config.ProgressTimeout
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	for {
		part, err := in.nextPart(timeout.C)
		if err != nil {
			return nil, err
		}
		if signed := part.GetTrailer(); signed != nil {
			in.whole.Store(true)
			return in.Trailer(signed)
		}
		f := part.GetFrame()
		if len(f.GetData()) == 0 || f.GetKind() > math.MaxUint8 || len(f.GetData()) > codec.MaxFrame {
			return nil, errPartOrder
		}
		frame := codec.Frame{Kind: codec.Kind(f.GetKind()), Data: f.GetData()}
		if in.frames.size.Load() == 0 { // before the rest is paid for
			if has, later := in.hasReference(frame); !has && later == nil {
				return nil, errNoReference
			}
		}
		if err := in.frames.append(frame); err != nil {
			return nil, err
		}
		staged.Spend(int64(len(f.GetData())))
		timeout.Reset(patience)
	}
}

var stagedWriters = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

func (in *incoming) decode(staged *inbox.Staged, starting func(int64) error) (*codec.Result, error) {
	x, w := in.s.x, stagedWriters.Get().(*bufio.Writer)
	w.Reset(staged)
	defer stagedWriters.Put(w)
	next := in.frames.read(in.frames.file != nil && staged.Tight())
	opt := codec.DecodeOptions{
		Models:   x.opt.Models.Get,
		Budget:   x.receiveBudget,
		MaxSize:  max(1, in.rebuiltLimit()),
		Starting: starting,
		Disk:     codec.Disk{Scratch: x.newScratch},
	}
	decoded := in.useReferences(&opt)
	result, err := codec.Decode(in.ctx, w, next, opt)
	if short := container.IsTooLarge(err) || errors.Is(err, codec.ErrNoScratch); short || err == nil && result.Route != codec.RouteBytes {
		x.receiveShortage.note(short || result.ShortOfMemory)
	}
	switch decoded(result, err); {
	case errors.Is(err, codec.ErrUnknownReference):
		return nil, errNoReference
	case errors.Is(err, codec.ErrUnknownModel):
		return nil, refuse(peerv1.Reason_REASON_UNKNOWN_MODEL, "it does not have the model")
	case errors.Is(err, codec.ErrTooLarge):
		return nil, &RefusalError{Reason: peerv1.Reason_REASON_UNDECODABLE, Detail: "it has too little memory to rebuild the image", ShortOfMemory: true}
	case errors.Is(err, codec.ErrCorrupt):
		return nil, refuse(peerv1.Reason_REASON_UNDECODABLE, "it could not decode the file")
	case err != nil:
		return nil, cmp.Or(context.Cause(in.ctx), err)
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
func (in *incoming) commit(staged *inbox.Staged, arrival inbox.Arrival, coding *peerv1.Coding, m measure, trailer *peerv1.Trailer) (*peerv1.Answer, error) {
	x, h := in.s.x, in.Header
	p, err := x.opt.Peers.Trusted(in.s.peer) // it may have been evicted meanwhile
	if err != nil {
		return nil, err
	}
	arrival.PeerName, arrival.Name, arrival.WireBytes = p.Name, string(h.GetName()), in.cost.Load()
	arrival.Tags, arrival.Batch = h.GetTags(), in.batchRole()
	r := &peerv1.Receipt{Subject: subject(h.GetName(), h.GetSize(), trailer), Proof: m.proof, Coding: coding}
	if arrival.Batch == inbox.Manifest {
		r.BatchComplete = new(x.opt.Inbox.Now().Unix())
	}
	proof := marshal(&peerv1.Receipt{
		Subject: r.Subject, Proof: r.Proof, Coding: r.Coding, EarlierChallenge: trailer.GetChallenge(), BatchComplete: r.BatchComplete,
	})
	SetSamples(r, m.samples.Values)
	signed := SignReceipt(x.key, in.Scope, r)
	if err := in.takeOffer(staged, &arrival); err != nil {
		return nil, err
	}
	stored, err := staged.Commit(inbox.Delivery{
		ReceiptOnly: in.isPreview(), Arrival: arrival, Receipt: marshal(signed), Settled: in.settled(), Members: in.members,
		Fingerprint: h.GetFingerprint(), Proof: proof, Once: h.GetFingerprint() != nil && !h.GetAgain(),
	})
	if err != nil {
		return nil, err
	}
	x.opt.Peers.CountReceived(in.s.peer, int64(h.GetSize()), arrival.WireBytes)
	if in.shared {
		signed = abridge(signed, r)
	}
	return in.answer(signed, stored), nil
}

// settled returns the counters that the header says its sender is done with.
func (in *incoming) settled() []inbox.Range {
	counter := in.Scope.Transfer.Counter
	floor := counter - in.Header.GetAboveFloor()
	ranges := []inbox.Range{{From: 0, To: floor}}
	for pair := range slices.Chunk(in.Header.GetSettled(), 2) {
		if r := (inbox.Range{From: floor + pair[0], To: floor + pair[0] + pair[1]}); counter < r.From || r.To <= counter {
			ranges = append(ranges, r)
		}
	}
	return ranges
}

func hashFile(file *io.SectionReader) ([sha256.Size]byte, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, io.NewSectionReader(file, 0, file.Size()))
	return [sha256.Size]byte(sum.Sum(nil)), err
}
