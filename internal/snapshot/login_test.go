package snapshot_test

import (
	"image"
	"image/jpeg"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/icholy/digest"

	"github.com/edged/edged/internal/snapshot"
)

func TestCameraThatOffersADigestIsNeverSentThePassword(t *testing.T) {
	const offer = `Digest realm="a, \"b\" Basic c", nonce="n0", qop="auth,auth-int"`
	for _, c := range []struct {
		lines []string
		want  string
	}{
		{[]string{offer + `, Basic realm="cam"`}, "Digest"},
		{[]string{`Basic realm="cam", charset="UTF-8", ` + offer}, "Digest"},
		{[]string{`Basic,` + offer + `,Negotiate`}, "Digest"},
		{[]string{`Negotiate YWJj==, Basic realm=cam,, ` + strings.Replace(offer, "Digest", "digest", 1)}, "Digest"},
		{[]string{`Basic realm="cam"`, offer}, "Digest"},
		{[]string{`Digest realm="x", nonce="x", algorithm=SHA-3, ` + offer + `, Basic realm="cam"`}, "Digest"},
		{[]string{`Digest realm="basic", nonce="n0", algorithm=SHA-3`}, ""},
		{[]string{`Digest realm="cam", nonce="n0", algorithm=SHA-3`, `Basic realm="cam"`}, ""},
		{[]string{`Digest realm="cut short, Basic realm="cam"`}, ""},
		{[]string{`Basic realm="cam" ` + offer}, ""},
		{[]string{`Bearer realm="a, Basic b"`}, ""},
		{[]string{`Basic realm="Digest, Digest nonce"`}, "Basic"},
		{[]string{`Negotiate, BASIC realm = "cam"`}, "Basic"},
	} {
		sent := make(chan string, 1)
		camera := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if answer := r.Header.Get("Authorization"); answer != "" {
				sent <- answer
				_ = jpeg.Encode(w, image.NewGray(image.Rect(0, 0, 8, 8)), nil)
				return
			}
			w.Header()["Www-Authenticate"] = c.lines
			w.WriteHeader(http.StatusUnauthorized)
		}))
		_, err := snapshot.Take(t.Context(), &url.URL{Scheme: "http", Host: camera.Listener.Addr().String(), User: url.UserPassword("admin", "secret")}, "", inMemory)
		camera.Close()
		close(sent)
		answer := <-sent
		if scheme, _, _ := strings.Cut(answer, " "); scheme != c.want || (err == nil) != (c.want != "") {
			t.Errorf("to %q it answered %q, want %q (%v)", c.lines, scheme, c.want, err)
		} else if got, _ := digest.ParseCredentials(answer); scheme == "Digest" && (got.Realm != `a, "b" Basic c` || got.Nonce != "n0") {
			t.Errorf("to %q it answered %s", c.lines, answer)
		}
	}
}
