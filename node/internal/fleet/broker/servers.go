package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/edged/edged/crypto/identity"
)

// A System is a connection to the servers' own account, which only the owner can make.
type System struct {
	*Conn
	authority Authority
}

// System returns a connection that lasts at most as long as ctx.
func (a Authority) System(ctx context.Context, d Dialer) (System, error) {
	login, err := a.user("system", a.system())
	if err != nil {
		return System{}, err
	}
	c, err := d.Connect(ctx, login)
	return System{c, a}, err
}

// An Account is what changes about the fleet's account.
type Account struct {
	Version uint64               // of two accounts, the servers keep the later
	Revoked []identity.PublicKey // the logins to refuse; the latest first, since only MaxRevocations count
	Storage int64                // the most bytes in all copies of all streams; 0 for no limit
}

// Update replaces the fleet's account. The servers close the connections of the revoked.
func (s System) Update(ctx context.Context, a Account) error {
	account, err := s.authority.accountJWT(a)
	if err != nil {
		return err
	}
	return s.call(ctx, "$SYS.REQ.CLAIMS.UPDATE", []byte(account))
}

// A Server is what one server says of itself.
type Server struct {
	Name        string
	Used, Limit int64  // bytes in its streams
	Fault       string // why it refuses writes until it is restarted, if it does
}

// Servers describes the servers that answer, by name.
func (s System) Servers(ctx context.Context) (list []Server, err error) {
	usage, usageErr := askAll[struct {
		Disabled bool
		Storage  int64
		Config   struct {
			Limit int64 `json:"max_storage"`
		}
	}](ctx, s.Conn, "JSZ", "{}")
	checks, checksErr := askAll[struct{ Error string }](ctx, s.Conn, "HEALTHZ", "{}")
	for name, u := range usage {
		server := Server{Name: name, Used: u.Storage, Limit: u.Config.Limit}
		// The check also fails for passing reasons, such as a copy that is catching up.
		if _, cause, ok := strings.Cut(checks[name].Error, "write error: "); ok {
			server.Fault = cause
		} else if u.Disabled {
			server.Fault = "it has switched JetStream off"
		}
		list = append(list, server)
	}
	slices.SortFunc(list, func(a, b Server) int { return strings.Compare(a.Name, b.Name) })
	return list, errors.Join(usageErr, checksErr)
}

// askAll returns the answers that the servers give in time, by their names.
func askAll[T any](ctx context.Context, c *Conn, question, request string) (map[string]T, error) {
	sub, err := c.nats.SubscribeSync(c.nats.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = sub.Unsubscribe() }() // fails only if the connection is gone
	if err := c.nats.PublishRequest("$SYS.REQ.SERVER.PING."+question, sub.Subject, []byte(request)); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, min(apiTimeout, c.dialer.Config.ProgressTimeout))
	defer cancel()
	answers := map[string]T{}
	for range c.dialer.Servers {
		m, err := sub.NextMsgWithContext(ctx)
		if errors.Is(err, context.DeadlineExceeded) && len(answers) > 0 {
			break
		}
		var answer struct {
			Server struct{ Name string }
			Data   T
		}
		if err == nil {
			err = json.Unmarshal(m.Data, &answer)
		}
		if err != nil {
			return nil, fmt.Errorf("asking the servers how they are: %w", err)
		}
		answers[answer.Server.Name] = answer.Data
	}
	return answers, nil
}
