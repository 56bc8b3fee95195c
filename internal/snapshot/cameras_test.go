package snapshot_test

import (
	"bytes"
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/tls"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/edged/edged/internal/snapshot"
)

func inMemory(r io.Reader) (*io.SectionReader, error) {
	b, err := io.ReadAll(r)
	return io.NewSectionReader(bytes.NewReader(b), 0, int64(len(b))), err
}

func take(t *testing.T, address, pin string) (string, error) {
	t.Helper()
	u, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	p, err := snapshot.Take(t.Context(), u, pin, inMemory)
	if err != nil {
		return "", err
	}
	b, err := io.ReadAll(p.Content)
	return string(b), err
}

func serve(t *testing.T, h http.HandlerFunc) (host string) {
	camera := httptest.NewServer(h)
	t.Cleanup(camera.Close)
	return camera.Listener.Addr().String()
}

// says serves these very bytes, and hangs up.
func says(t *testing.T, answer string) (address string) {
	return "http://" + serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, answer)
			conn.Close()
		}
	})
}

func scene() (asJPEG, asPNG string) {
	m, random := image.NewRGBA(image.Rect(0, 0, 100, 70)), rand.New(rand.NewPCG(1, 2))
	for i := range m.Pix {
		m.Pix[i] = uint8(random.Uint32())
	}
	var j, p strings.Builder
	_, _ = jpeg.Encode(&j, m, nil), png.Encode(&p, m)
	return j.String(), p.String()
}

const ok = "HTTP/1.1 200 OK\r\n"

func sized(body string, more int) string {
	return fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(body)+more, body)
}

func TestAWholePictureIsTakenHoweverItIsFramed(t *testing.T) {
	picture, other := scene()
	unmarked := picture[:len(picture)-2]
	stream := func(boundary string) string {
		return ok + "Content-Type: multipart/x-mixed-replace;boundary=" + boundary + "\r\n\r\n"
	}
	part := "--b\r\nContent-Type: image/jpeg\r\n"
	for name, c := range map[string]struct{ answer, want string }{
		"too great a length":       {ok + sized(picture, 48), picture},
		"a PNG with one":           {ok + sized(other, 48), other},
		"no last chunk":            {ok + fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n", len(picture), picture), picture},
		"a byte before it":         {ok + sized("\n"+picture, 0), "\n" + picture},
		"a line before it":         {ok + sized("\r\n"+picture, 0), "\r\n" + picture},
		"no end mark":              {ok + sized(unmarked, 0), unmarked},
		"zeros for an end mark":    {ok + sized(unmarked+"\x00\x00\x00", 0), unmarked + "\x00\x00\x00"},
		"all three":                {ok + sized("\x00"+unmarked, 48), "\x00" + unmarked},
		"a stream":                 {stream("b") + strings.Repeat(part+"\r\n"+picture+"\r\n", 3), picture},
		"dashes in its boundary":   {stream("--b") + "\r\n" + strings.Repeat(part+"\r\n"+picture+"\r\n", 3), picture},
		"no line before the next":  {stream("b") + strings.Repeat(part+sized(picture, 0), 3), picture},
		"frames of a wrong length": {stream(`"b"`) + strings.Repeat(part+sized(unmarked, 48)+"\r\n", 3), unmarked},
		"an event first":           {stream("b") + "--b\r\nContent-Type: text/plain\r\n\r\nmotion\r\n" + strings.Repeat(part+"\r\n"+picture+"\r\n", 3), picture},
		"bare line feeds":          {stream("b") + strings.Repeat("--b\nContent-Type: image/jpeg\n\n"+picture+"\n", 3), picture},
	} {
		if got, err := take(t, says(t, c.answer), ""); got != c.want {
			t.Errorf("%s: got %d bytes, want %d (%v)", name, len(got), len(c.want), err)
		}
	}
}

func TestACameraThatStaysConnectedAfterAWholePictureIsHungUpOn(t *testing.T) {
	picture, _ := scene()
	thumbnail := "\xff\xd8\xff\xe1\x02\x04" + strings.Repeat("x", 512) + "\xff\xd9"
	large := picture[:2] + strings.Repeat("\xff\xfe\xff\x02"+strings.Repeat("x", 0xff00), 3) + picture[2:]
	for name, pieces := range map[string][]string{"small": {picture}, "large": {large}, "a pause after its thumbnail": {thumbnail, picture[2:]}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			whole := strings.Join(pieces, "")
			host := serve(t, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Length", fmt.Sprint(len(whole)+48))
				for i, piece := range pieces {
					time.Sleep(time.Duration(i) * 1500 * time.Millisecond)
					_, _ = io.WriteString(w, piece)
					_ = http.NewResponseController(w).Flush()
				}
				select {
				case <-r.Context().Done():
				case <-time.After(snapshot.Timeout - 5*time.Second):
					t.Error("it waits for the last bytes")
				}
			})
			if got, err := take(t, "http://"+host, ""); got != whole {
				t.Errorf("got %d bytes of %d (%v)", len(got), len(whole), err)
			}
		})
	}
}

func TestWhatIsRefusedGivesItsCauseAndQuotesNothing(t *testing.T) {
	picture, other := scene()
	for _, c := range []struct{ answer, want string }{
		{ok + sized(picture[:len(picture)-4], 0), "cut short"},
		{ok + sized(picture[:len(picture)/2]+strings.Repeat("\x00", len(picture)), 0), "cut short"},
		{ok + sized(picture[:300], 48), "cut short"},
		{ok + sized(other[:len(other)-20], 20), "cut short"},
		{ok + "Content-Type: multipart/x-mixed-replace;boundary=b\r\n\r\n--b\r\n\r\n" + picture[:2000], "cut short"},
		{ok + sized("IBM secret error, which is long enough for a bitmap's header", 0), "not a picture"},
		{ok + "secret\r\n" + sized(picture, 0), "malformed MIME header"},
		{ok + "Content-Length: secret\r\n\r\n", "bad Content-Length"},
		{"ICY secret OK\r\n\r\n", "malformed HTTP"},
		{"HTTP/1.1 401 No\r\nWWW-Authenticate: Digest realm=a, nonce=b, algorithm=secret\r\n\r\n", "none was sent"},
		{"HTTP/1.1 401 No\r\nWWW-Authenticate: NTLM\r\n\r\n", "none was sent"},
	} {
		_, err := take(t, strings.Replace(says(t, c.answer), "//", "//admin:secret@", 1), "")
		if text := fmt.Sprint(err); !strings.Contains(text, c.want) || strings.Contains(text, "secret") || errors.Is(err, snapshot.ErrLogin) {
			t.Errorf("%.60q: %v, want %q", c.answer, err, c.want)
		}
	}
}

func TestEachWayToRefuseAPasswordIsKnownAsThat(t *testing.T) {
	for _, answer := range []string{
		"HTTP/1.1 401 No\r\n\r\n", "HTTP/1.1 403 No\r\n\r\n", ok + sized(`[{"error":{"detail":"login failed"}}]`, 0),
	} {
		if _, err := take(t, says(t, answer)+"/?password=x", ""); !errors.Is(err, snapshot.ErrLogin) {
			t.Errorf("%q: %v", answer, err)
		}
	}
}

// answers checks a request as RFC 7616, section 3.4, says.
func answers(r *http.Request, nonce string) bool {
	field := map[string]string{}
	for _, m := range regexp.MustCompile(`(\w+)="?([^",]*)`).FindAllStringSubmatch(r.Header.Get("Authorization"), -1) {
		field[m[1]] = m[2]
	}
	algorithm, session := strings.CutSuffix(strings.ToUpper(field["algorithm"]), "-SESS")
	h := func(parts ...string) string {
		text := []byte(strings.Join(parts, ":"))
		return fmt.Sprintf("%x", map[string]any{"": md5.Sum(text), "MD5": md5.Sum(text), "SHA-256": sha256.Sum256(text), "SHA-512-256": sha512.Sum512_256(text)}[algorithm])
	}
	user, a1, a2 := "admin", h("admin", "cam", "secret"), h("GET", r.RequestURI)
	if session {
		a1 = h(a1, nonce, field["cnonce"])
	}
	if field["qop"] == "auth-int" {
		a2 = h("GET", r.RequestURI, h(""))
	}
	if field["userhash"] == "true" {
		user = h(user, "cam")
	}
	return field["username"] == user && field["response"] == h(a1, nonce, field["nc"], field["cnonce"], field["qop"], a2)
}

func TestEveryDigestChallengeOfRFC7616IsAnswered(t *testing.T) {
	picture, _ := scene()
	for _, challenge := range []string{
		`realm="cam", nonce="n_0.a", qop="auth", algorithm=MD5-sess`,
		`realm="cam", nonce="n_0.a", qop="auth", algorithm="SHA-256-sess", userhash=true`,
		`realm="cam", nonce="n_0.a", qop="auth-int", algorithm=sha-512-256-SESS`,
		`realm="cam", nonce="n_0.a", qop="other, auth"`,
		`Realm="cam", NONCE="n_0.a", Qop="AUTH"`,
		"realm = cam,\tnonce=n_0.a, qop=auth, x_vendor=1.0",
		`realm="cam", nonce="old", qop="auth"`,
	} {
		host := serve(t, func(w http.ResponseWriter, r *http.Request) {
			offer := challenge
			if answers(r, "n_0.a") {
				_, _ = io.WriteString(w, picture)
				return
			} else if answers(r, "old") {
				offer = `realm="cam", nonce="n_0.a", qop="auth", stale=TRUE`
			}
			w.Header().Set("WWW-Authenticate", "Digest "+offer)
			w.WriteHeader(http.StatusUnauthorized)
		})
		if got, err := take(t, "http://admin:secret@"+host+"/a?b", ""); got != picture {
			t.Errorf("%s: %v", challenge, err)
		}
		if _, err := take(t, "http://admin:wrong@"+host, ""); !errors.Is(err, snapshot.ErrLogin) {
			t.Errorf("%s, with a wrong password: %v", challenge, err)
		}
	}
}

func TestAPinnedCameraIsTakenWhateverItsTLSAndNoOtherIsAsked(t *testing.T) {
	picture, _ := scene()
	for name, config := range map[string]*tls.Config{
		"today's":          {},
		"RSA key exchange": {MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_RSA_WITH_AES_128_GCM_SHA256}},
		"TLS 1.0":          {MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS10, CipherSuites: []uint16{tls.TLS_RSA_WITH_AES_256_CBC_SHA}},
	} {
		camera := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/pinned" {
				t.Errorf("%s: a camera that is not trusted was asked", name)
			}
			_, _ = io.WriteString(w, picture)
		}))
		camera.TLS, camera.Config.ErrorLog = config, log.New(io.Discard, "", 0)
		camera.StartTLS()
		fingerprint := fmt.Sprintf("%x", sha256.Sum256(camera.Certificate().Raw))
		for _, wrong := range []string{"", strings.Repeat("0", 64)} {
			if _, err := take(t, camera.URL, wrong); !strings.Contains(fmt.Sprint(err), fingerprint) {
				t.Errorf("%s, with the pin %q: %v", name, wrong, err)
			}
		}
		if got, err := take(t, camera.URL+"/pinned", fingerprint); got != picture {
			t.Errorf("%s: %v", name, err)
		}
		camera.Close()
	}
}
