package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/config"
	"github.com/edged/edged/node/internal/backoff"
	"github.com/edged/edged/node/internal/route/direct/resume"
	"github.com/edged/edged/node/internal/sessions"
)

const (
	handshakeTimeout = 30 * time.Second
	// apiTimeout is short because a cluster without a leader does not answer at
	// all, and asking again costs little.
	apiTimeout = 10 * time.Second
)

// JetStream's codes for a write that a limit on storage refuses.
const accountFull, serverFull = 10002, 10023

// Errors that callers tell apart.
var (
	// ErrRefused says that a server was reached, and that it or we broke off the handshake.
	ErrRefused = errors.New("no connection to the broker")
	// ErrFull says that a mailbox, or a class in it, holds all that it may.
	ErrFull = errors.New("the relay is full for this peer, until the peer collects what waits there")
	// ErrNoRoom says that the broker has used all its storage.
	ErrNoRoom = errors.New("the broker's storage is full; start the members that files wait for, or give it a larger disk")
	// ErrUnwanted says that a Source has no Room left.
	ErrUnwanted = errors.New("no more is to be read from the broker")
	// ErrNoOwner says that nobody answers a request to join.
	ErrNoOwner = errors.New("the owner's edged is not connected to the broker; start it and try again, with the same token")
)

var errUnreachable = errors.New("cannot reach the broker")

// A Dialer connects to the servers of one fleet.
type Dialer struct {
	Servers  []string
	ServerID identity.ID
	Sessions *sessions.Store // nil if connections are not to be resumed
	Config   config.Config
	Dial     func(ctx context.Context, address string) (net.Conn, error)
	Log      *slog.Logger
	Date     func(time.Time) // if set, is told now and then what the server's clock says
}

// A Conn is one connection to one of the servers. It does not reconnect, since
// whoever uses it must catch up afterwards anyway.
type Conn struct {
	dialer Dialer
	nats   *nats.Conn
	js     jetstream.JetStream
	ctx    context.Context
	socket net.Conn
	calls  atomic.Int32 // under way

	clock       atomic.Pointer[reading]
	batches     atomic.Uint64 // numbers the subjects that they come under
	accountFull atomic.Bool   // the last envelope was refused for that
}

// dialFunc adapts a function to nats.CustomDialer.
type dialFunc func(address string) (net.Conn, error)

func (f dialFunc) Dial(_, address string) (net.Conn, error) { return f(address) }

// SkipTLSHandshake tells nats.go that the connections are TLS already.
func (dialFunc) SkipTLSHandshake() bool { return true }

// A briefConn leaves out of the login what nats.go has no option to omit. Above all, naming version 1
// of the protocol has the server describe itself again, in 500 bytes that we would ignore.
type briefConn struct {
	*tls.Conn
	loggedIn bool
}

var needless = regexp.MustCompile(`"(tls_required|name|lang|version|protocol|echo)":[^,]*,`)

func (c *briefConn) Write(p []byte) (int, error) {
	if c.loggedIn {
		return c.Conn.Write(p)
	}
	c.loggedIn = true
	if _, err := c.Conn.Write(needless.ReplaceAll(p, nil)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Connect returns a connection that lasts at most as long as ctx.
func (d Dialer) Connect(ctx context.Context, login Login) (*Conn, error) {
	pinned, err := identity.Generate().ClientTLS(d.ServerID) // the servers ask for no certificate
	if err != nil {
		return nil, err
	}
	session := resume.NewClient(d.Sessions, d.ServerID, pinned)
	if !session.Resuming() {
		return d.connect(ctx, login, d.Servers, session)
	}
	servers, last := d.Servers, session.Address()
	if i := slices.Index(servers, last); i >= 0 {
		c, err := d.connect(ctx, login, []string{last}, session)
		if errors.Is(err, errUnreachable) {
			servers = slices.Delete(slices.Clone(servers), i, i+1)
		}
		if session.Check() == nil || len(servers) == 0 { // a full handshake would fare no better
			return c, err
		}
	}
	return d.connect(ctx, login, servers, session.Full(pinned))
}

// connect tries the servers in a random order.
func (d Dialer) connect(ctx context.Context, login Login, servers []string, session *resume.Client) (*Conn, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var dialErr error
	var socket net.Conn
	dial := dialFunc(func(address string) (net.Conn, error) {
		attempt, done := context.WithTimeout(ctx, handshakeTimeout)
		defer done()
		conn, err := d.Dial(attempt, address)
		if dialErr = err; err != nil {
			return nil, err
		}
		socket = conn
		session.SetAddress(address)
		context.AfterFunc(ctx, func() { conn.Close() })
		cfg := session.Config.Clone()
		cfg.ServerName, _, _ = net.SplitHostPort(address) // for a front that routes by it
		return &briefConn{Conn: tls.Client(conn, cfg)}, nil
	})
	key := newNkey(nkeys.PrefixByteUser, login.Seed)
	nc, err := nats.Connect(strings.Join(servers, ","),
		nats.SetCustomDialer(dial), nats.SkipHostLookup(), nats.IgnoreDiscoveredServers(), nats.NoReconnect(),
		nats.Secure(), nats.TLSHandshakeFirst(), nats.Timeout(handshakeTimeout),
		nats.UserJWT(func() (string, error) { return login.JWT, nil }, key.Sign),
		nats.SyncQueueLen(2*batchMessages), // by default each subscription takes half a megabyte
		nats.CustomInboxPrefix(inboxPrefix(login.Name)),
		nats.PingInterval(d.Config.Keepalive), nats.FlusherTimeout(4*d.Config.ProgressTimeout),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { d.Log.Debug("the broker complains", "err", err) }),
		nats.ClosedHandler(func(*nats.Conn) { cancel(errors.New("the connection to the broker broke")) }))
	if err == nil {
		context.AfterFunc(ctx, nc.Close)
		err = session.Check()
	}
	if err != nil {
		cancel(err)
		if socket == nil {
			return nil, fmt.Errorf("%w: %w; see that nats-server runs there", errUnreachable, dialErr)
		}
		return nil, refusal(err)
	}
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(min(apiTimeout, d.Config.ProgressTimeout)))
	return &Conn{dialer: d, nats: nc, js: js, ctx: ctx, socket: socket}, err
}

func refusal(err error) error {
	if _, wrong := errors.AsType[*identity.PinError](err); wrong {
		return fmt.Errorf("%w: the server's certificate is not this fleet's; run it with the files from `edgectl fleet config`", ErrRefused)
	}
	if errors.Is(err, nats.ErrAuthorization) || errors.Is(err, nats.ErrAuthRevoked) {
		return fmt.Errorf("%w: it refuses this node; ask the owner whether the node is revoked", ErrRefused)
	}
	return fmt.Errorf("%w: %w", ErrRefused, err)
}

// Context ends with the connection, and holds the cause.
func (c *Conn) Context() context.Context { return c.ctx }

// Ping waits for the server to answer.
func (c *Conn) Ping(ctx context.Context) error { return c.nats.FlushWithContext(ctx) }

// Close ends the connection.
func (c *Conn) Close() { c.nats.Close() }

// Closed reports whether the connection has ended, which its Context shows a moment later.
func (c *Conn) Closed() bool { return c.nats.IsClosed() }

// patiently allows for a message that is large, or on a slow link.
func (c *Conn) patiently(ctx context.Context) (context.Context, context.CancelFunc) {
	end := c.beginCall(ctx)
	ctx, cancel := context.WithTimeout(ctx, c.dialer.Config.ProgressTimeout)
	return ctx, func() { end(); cancel() }
}

// beginCall has an idle connection checked. A busy one is not, since the answer could wait behind a large message.
func (c *Conn) beginCall(ctx context.Context) (end func()) {
	if socket, ok := c.socket.(interface{ CheckPath(ask func()) }); c.calls.Add(1) == 1 && ok {
		socket.CheckPath(func() {
			ctx, cancel := context.WithTimeout(ctx, c.dialer.Config.ProgressTimeout)
			defer cancel()
			_ = c.Ping(ctx) // if it fails, so does the call
		})
	}
	return func() { c.calls.Add(-1) }
}

func (c *Conn) request(ctx context.Context, subject string, body []byte) (*nats.Msg, error) {
	ctx, cancel := c.patiently(ctx)
	defer cancel()
	return c.nats.RequestWithContext(ctx, subject, body)
}

// RequestJoin sends a request to the owner, and returns the answer. It gives an owner
// that is just connecting some time.
func (c *Conn) RequestJoin(ctx context.Context, request []byte) ([]byte, error) {
	const tries = 10 // which take about a third of progress_timeout
	pause := backoff.Backoff{First: c.dialer.Config.ProgressTimeout / 200, Limit: c.dialer.Config.ProgressTimeout / 20}
	for range tries {
		answer, err := c.request(ctx, joinSubject, request)
		if err == nil {
			return answer.Data, nil
		}
		if !errors.Is(err, nats.ErrNoResponders) {
			return nil, fmt.Errorf("the owner did not answer (%w); try again, with the same token", err)
		}
		select {
		case <-pause.Next():
		case <-ctx.Done():
		}
	}
	return nil, ErrNoOwner
}

// Get returns a key's value, or nil. In a cluster it may be a moment out of date.
func (c *Conn) Get(ctx context.Context, b Bucket, key string) ([]byte, error) {
	m, err := c.request(ctx, directGet+b.stream()+"."+b.subject(key), nil)
	if err != nil {
		return nil, explain(err)
	}
	return m.Data, nil
}

// Put stores a value, and returns its place among the bucket's changes.
func (c *Conn) Put(ctx context.Context, b Bucket, key string, value []byte) (uint64, error) {
	ctx, cancel := c.patiently(ctx)
	defer cancel()
	ack, err := c.js.Publish(ctx, intake+b.subject(key), value)
	if err != nil {
		return 0, explain(err)
	}
	return ack.Sequence, nil
}

// Post leaves an envelope in a member's mailbox. One that fails may have been stored all the same.
func (c *Conn) Post(ctx context.Context, from, to identity.ID, class Class, envelope []byte) error {
	defer c.beginCall(ctx)()
	// The account's limit refuses a large envelope and takes an empty one, so only asking saves the bytes.
	if class == Files && c.accountFull.Load() {
		info, err := c.js.AccountInfo(ctx)
		if err != nil {
			return explain(err)
		}
		if limit := info.Limits.MaxStore; limit > 0 && int64(info.Store) > limit-limit/16 {
			return ErrNoRoom
		}
		c.accountFull.Store(false)
	}
	_, err := c.js.Publish(ctx, intake+mailSubject(to.String(), from.String(), class), envelope, jetstream.WithRetryAttempts(0))
	if refused, ok := errors.AsType[*jetstream.APIError](err); ok {
		if strings.HasPrefix(refused.Description, "maximum messages") {
			return ErrFull
		}
		c.accountFull.Store(refused.ErrorCode == accountFull)
	}
	return explain(err)
}

// Holds reports whether any of one member's envelopes of a class still wait in another's mailbox.
// A writer cannot look into it. But it can post on a condition that never holds,
// and the refusal gives the number of its last envelope there.
func (c *Conn) Holds(ctx context.Context, from, to identity.ID, class Class) (bool, error) {
	_, err := c.js.Publish(ctx, intake+mailSubject(to.String(), from.String(), class), nil, jetstream.WithExpectLastSequencePerSubject(1<<62))
	if refused, ok := errors.AsType[*jetstream.APIError](err); ok {
		return !strings.HasSuffix(refused.Description, "sequence: 0"), nil
	}
	return false, explain(err)
}

// Discard removes the envelopes before a sequence number from a member's own mailbox.
func (c *Conn) Discard(ctx context.Context, id identity.ID, before uint64) error {
	return c.call(ctx, "$JS.API.STREAM.PURGE."+mailbox(id.String()), fmt.Appendf(nil, `{"seq":%d}`, before))
}

// DiscardClass is Discard for the envelopes of one class.
func (c *Conn) DiscardClass(ctx context.Context, id identity.ID, class Class, before uint64) error {
	return c.call(ctx, "$JS.API.STREAM.PURGE."+mailbox(id.String()), fmt.Appendf(nil, `{"seq":%d,"filter":%q}`, before, mailSubject(id.String(), "*", class)))
}

// explain says what a missing stream or answer means to an operator.
func explain(err error) error {
	if refused, ok := errors.AsType[*jetstream.APIError](err); ok && (refused.ErrorCode == serverFull || refused.ErrorCode == accountFull) {
		return ErrNoRoom
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrNoStreamResponse) || errors.Is(err, nats.ErrNoResponders) {
		return errors.New("the broker has no such stream now: too few of its servers are up, or the owner's edged has yet to connect and make it")
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the broker did not answer (%w); see that most of its servers are up, and restart any whose disk has been full", err)
	}
	return err
}
