package identity

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
)

func TestGoldenID(t *testing.T) {
	const want = "jjwx8e5xd4p9yr08ps4b168s0m4v40qjkd9a"
	if got := FromSeed([32]byte{}).ID().String(); got != want {
		t.Errorf("the ID of the zero seed is %s, want %s", got, want)
	}
}

func TestParseID(t *testing.T) {
	id := FromSeed([32]byte{1}).ID()
	text := id.String()
	for _, s := range []string{text, strings.ToUpper(text), " " + text + "\r\n", text[:8] + "-" + text[8:], strings.NewReplacer("0", "O", "1", "l").Replace(text)} {
		if got, err := ParseID(s); err != nil || got != id {
			t.Errorf("ParseID(%q) = %v, %v", s, got, err)
		}
	}
	bad := []string{"", text[1:], text + "0", strings.Repeat("é", 18), text[:9] + "\n" + text[10:]}
	for i := range text {
		for _, c := range "0123456789abcdefghjkmnpqrstuvwxyz" {
			if byte(c) != text[i] {
				bad = append(bad, text[:i]+string(c)+text[i+1:])
			}
		}
	}
	for _, s := range bad {
		if _, err := ParseID(s); err == nil {
			t.Errorf("ParseID(%q) passed", s)
		}
	}
}

func TestSignatureHoldsForOneKeyLabelAndMessage(t *testing.T) {
	key := Generate()
	signature := key.Sign("a", []byte("bc"))
	if err := key.Public().Verify("a", []byte("bc"), signature); err != nil {
		t.Error(err)
	}
	for name, err := range map[string]error{
		"label":   key.Public().Verify("b", []byte("bc"), signature),
		"border":  key.Public().Verify("ab", []byte("c"), signature),
		"message": key.Public().Verify("a", []byte("bd"), signature),
		"key":     Generate().Public().Verify("a", []byte("bc"), signature),
		"short":   key.Public().Verify("a", []byte("bc"), signature[:9]),
	} {
		if !errors.Is(err, ErrSignature) {
			t.Errorf("another %s: %v", name, err)
		}
	}
}

func TestKeyDoesNotPrint(t *testing.T) {
	key := FromSeed([32]byte{0xab, 0xab, 0xab, 0xab})
	for _, verb := range []string{"%v", "%+v", "%#v", "%x", "%d", "%s"} {
		s := fmt.Sprintf(strings.Repeat(verb, 3), key, *key, struct{ k Key }{*key})
		if strings.Contains(s, "171 171") || strings.Contains(s, "abababab") || strings.Contains(s, "0xab, 0xab") {
			t.Errorf("%s prints the secret: %s", verb, s)
		}
	}
}

// handshake returns each side's error, once the server's first byte has reached the client.
func handshake(client, server *tls.Config) (state tls.ConnectionState, clientErr, serverErr error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return state, err, nil
	}
	defer listener.Close()
	done := make(chan error, 1)
	go func() {
		raw, err := listener.Accept()
		if err == nil {
			conn := tls.Server(raw, server)
			_, err = conn.Write([]byte{1})
			state = conn.ConnectionState()
			conn.Close()
		}
		done <- err
	}()
	conn, clientErr := tls.Dial("tcp", listener.Addr().String(), client)
	if clientErr == nil {
		_, clientErr = io.ReadFull(conn, make([]byte, 1))
		conn.Close()
	}
	serverErr = <-done
	return state, clientErr, serverErr
}

func TestTLSAdmitsOnlyPinnedKeys(t *testing.T) {
	a, b, stranger := Generate(), Generate(), Generate()
	errStranger := errors.New("stranger")
	server, err := b.ServerTLS(func(id ID) error {
		if id != a.ID() {
			return errStranger
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	client := func(k, want *Key) *tls.Config {
		config, err := k.ClientTLS(want.ID())
		if err != nil {
			t.Fatal(err)
		}
		return config
	}

	state, clientErr, serverErr := handshake(client(a, b), server)
	if key, err := PeerKey(state); errors.Join(clientErr, serverErr, err) != nil || key != a.Public() || state.CurveID != tls.X25519MLKEM768 {
		t.Errorf("paired nodes: %v, %v, %v, by %v", clientErr, serverErr, err, state.CurveID)
	}
	if _, clientErr, serverErr := handshake(client(stranger, b), server); clientErr == nil || !errors.Is(serverErr, errStranger) {
		t.Errorf("a stranger: %v, %v", clientErr, serverErr)
	}
	var pin *PinError
	if _, clientErr, _ := handshake(client(a, stranger), server); !errors.As(clientErr, &pin) || pin.Got != b.ID() {
		t.Errorf("a wrong pin: %v", clientErr)
	}
	for name, spoil := range map[string]func(*tls.Config){
		"a's certificate without its key": func(c *tls.Config) { c.Certificates[0].PrivateKey = stranger.private() },
		"no certificate":                  func(c *tls.Config) { c.Certificates = nil },
		"no hybrid key exchange":          func(c *tls.Config) { c.CurvePreferences = []tls.CurveID{tls.X25519} },
	} {
		config := client(a, b)
		spoil(config)
		if _, clientErr, serverErr := handshake(config, server); clientErr == nil || serverErr == nil {
			t.Errorf("%s: %v, %v", name, clientErr, serverErr)
		}
	}
}
