package delivery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/internal/wake"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
	"github.com/edged/edged/storage/references"
	"github.com/edged/edged/storage/spool"
)

// coded is one coding of a file. It stands between the coder and the link, so
// that an image is never held while the network is awaited.
type coded struct {
	coding   Coding
	source   references.Key // zero if it uses no references
	declined error          // why not, if it would
	base     codec.ReferenceID
	ahead    bool  // it began before the file's first attempt
	memory   int64 // taken from sendFrameMemory; if none, the frames go to disk

	stop  context.CancelFunc // nil until the coder starts
	done  chan struct{}
	grown wake.Signal

	// These may be read once done is closed.
	next     codec.ReferenceID // what follows from it, if anything
	want     *expectation
	notImage *codec.NotImageError
	err      error

	mu      sync.Mutex
	frames  []codec.Frame // without their data, if that is on disk
	scratch *spool.Scratch
}

// prepare settles how the file will be coded, and keeps the frames of an
// earlier attempt if they still serve.
func (o *Outgoing) prepare(c Coding) Coding {
	x, size := o.x, o.file.Size()
	c.laterVersion = 1
	if x.opt.Peers.Can(o.Peer, peerv1.Ability_ABILITY_STREAM_V3) {
		c.laterVersion = 2
	}
	if c.AsBytes || c.Raw {
		c.laterVersion = 0
	}
	if o.coded != nil && o.coded.coding == c {
		return c
	}
	o.dropFrames()
	o.coded = &coded{done: make(chan struct{}), grown: wake.New()}
	if !c.AsBytes && !c.Raw {
		room := !o.noScratch && x.opt.Spool.Room(size, false) == nil
		if (size < LargeFile || !room) && x.sendFrameMemory.TryAcquire(size+1) {
			o.coded.memory = size + 1
		} else if !room {
			c.AsBytes = true
		}
	}
	o.coded.coding = c
	o.coded.source, o.coded.declined = o.chooseSource(c)
	return c
}

// CodeAhead starts the coder before there is a link. It does nothing for a peer
// that has never been heard from, whose abilities would change the coding.
func (o *Outgoing) CodeAhead(c Coding) {
	if !o.x.opt.Peers.Heard(o.Peer) {
		return
	}
	if o.prepare(c); o.coded.source != (references.Key{}) {
		o.coded.base = o.x.sent.Current(o.coded.source)
	}
	o.coded.ahead = true
	o.startCoder()
}

// dropIfOvertaken drops what was coded ahead if another file of its source has gone first,
// since the peer may no longer have the reference.
func (o *Outgoing) dropIfOvertaken() {
	c := o.coded
	if c == nil || !c.ahead || c.source == (references.Key{}) {
		return
	}
	if c.ahead = false; o.standsAlone || o.x.series.begun(c.source) || o.x.sent.Current(c.source) != c.base {
		o.dropFrames()
	}
}

// dropFrames stops the coder and frees what it made.
func (o *Outgoing) dropFrames() {
	c := o.coded
	if c == nil {
		return
	}
	if c.stop != nil {
		c.stop()
		<-c.done
	}
	if c.scratch != nil {
		c.scratch.Close()
	}
	o.x.sendFrameMemory.Release(c.memory)
	c.frames, o.coded = nil, nil
}

// eachFrame gives emit the file's frames from the first, as fast as they are
// coded, and returns what the receipt should say.
func (o *Outgoing) eachFrame(ctx context.Context, emit func(codec.Frame) error) (*expectation, error) {
	c := o.coded
	for i := 0; ; i++ {
		f, err := c.frame(ctx, i)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil && ctx.Err() == nil {
			o.noScratch = true
			o.dropFrames()
		}
		if err == nil {
			err = emit(f)
		}
		if err != nil {
			return nil, err
		}
	}
	if c.err != nil {
		o.noScratch = errors.Is(c.err, errScratch)
		o.dropFrames()
		return nil, c.err
	}
	if c.notImage != nil {
		return o.eachOwnFrame(ctx, emit)
	}
	return c.want, nil
}

// eachOwnFrame sends a file as its own bytes. Those are in the spool already,
// so they are read as the link takes them.
func (o *Outgoing) eachOwnFrame(ctx context.Context, emit func(codec.Frame) error) (*expectation, error) {
	c := o.coded
	var emitErr error
	result, err := codec.EncodeBytes(ctx, o.file.SectionReader, !c.coding.Raw, func(f codec.Frame) error {
		emitErr = emit(f)
		return emitErr
	})
	if emitErr != nil {
		return nil, emitErr
	}
	if err != nil {
		return nil, codingError(ctx, err)
	}
	if c.want == nil {
		result.Reason = c.notImage.Error()
		c.want, err = o.expect(ctx, c.coding, result, o.challenge())
	}
	return c.want, err
}

var errScratch = errors.New("cannot keep the coded frames")

// startCoder codes the file as an image. It goes on when an attempt fails.
func (o *Outgoing) startCoder() {
	c := o.coded
	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	go func() {
		defer close(c.done)
		opt, ended := o.encodeOptions(c.coding)
		defer ended()
		if opt.Learn = c.source != (references.Key{}); opt.Learn {
			use := o.x.sent.Use(c.source)
			defer use.End()
			opt.Reference, opt.Disk.Shelf = use.Get(c.base), use.Shelf()
		}
		result, err := codec.EncodeImage(ctx, o.file.SectionReader, opt, func(f codec.Frame) error {
			if err := c.add(o.x.opt.Spool, f); err != nil {
				return fmt.Errorf("%w: %w", errScratch, err)
			}
			return nil
		})
		if err == nil {
			o.noteMemory(c, result)
		}
		switch {
		case errors.As(err, &c.notImage):
			if c.notImage.ShortOfMemory() {
				o.x.sendShortage.note(true)
			}
		case errors.Is(err, errScratch):
			c.err = err
		case err != nil:
			c.err = codingError(ctx, err)
		default:
			if c.want, c.err = o.expect(ctx, c.coding, result, o.challenge()); c.err == nil && result.Next != nil {
				c.next = result.Next.ID()
				o.x.putReference(o.x.sent, c.source, result.Next, false)
			} else if errors.Is(result.Unlearnt, codec.ErrNotStored) {
				o.x.sent.Decline(c.source)
			}
		}
	}()
}

// encodeOptions also returns a function to call when the coding is over.
func (o *Outgoing) encodeOptions(c Coding) (opt codec.EncodeOptions, ended func()) {
	opt = codec.EncodeOptions{Quality: o.Quality, AsBytes: c.AsBytes, Raw: c.Raw, Version: 1 + int(c.laterVersion), Budget: o.x.sendBudget}
	opt.Disk.Scratch = o.x.newScratch
	if c.Model != (codec.ModelID{}) {
		opt.Model = o.x.opt.Models.Get(c.Model) // if it is gone, the subject will differ or not matter
	}
	opt.Starting, ended = o.x.guardAgainstCrash(o.x.scope(&o.Transfer).bytes())
	return opt, ended
}

func (x *Exchange) newScratch() (codec.File, error) { return x.opt.Spool.NewScratch() }

// codingError tells a fault of the codec from one of the queued copy.
func codingError(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case spool.IsDamage(err):
		return ErrOwnCopy
	}
	return fmt.Errorf("%w: %w", ErrCoding, err)
}

func (c *coded) add(s *spool.Spool, f codec.Frame) (err error) {
	if c.memory == 0 {
		if c.scratch == nil {
			if c.scratch, err = s.NewScratch(); err != nil {
				return err
			}
		}
		if err := c.scratch.Append(f.Data); err != nil {
			return err
		}
		f.Data = nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.frames = append(c.frames, f)
	c.grown.Raise()
	return nil
}

// frame waits for a frame, and returns io.EOF if the coder ended without it.
func (c *coded) frame(ctx context.Context, i int) (f codec.Frame, err error) {
	for ended := false; ; {
		c.mu.Lock()
		frames := c.frames
		c.mu.Unlock()
		if i < len(frames) {
			if f = frames[i]; c.memory == 0 {
				f.Data, err = c.scratch.Block(i)
			}
			return f, err
		}
		if ended {
			return f, io.EOF
		}
		select {
		case <-c.grown:
		case <-c.done:
			ended = true
		case <-ctx.Done():
			return f, context.Cause(ctx)
		}
	}
}
