// Package web serves a node's read-only status page and its Prometheus metrics.
//
// The page's token is the first part of its path. A cookie would not do: browsers
// send those to every port of a host.
package web

import (
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"github.com/edged/edged/node/admin"
)

//go:embed static
var static embed.FS

// A Site is the page and the metrics of one node.
type Site struct {
	service    *admin.Service
	token      string
	names      []string // by which it may be reached, besides its addresses
	page       http.Handler
	metrics    http.Handler
	thumbnails *thumbnails
}

// New returns a site with a new token. address is the HOST:PORT that the operator gave for it.
func New(service *admin.Service, address string) *Site {
	s := &Site{service: service, token: rand.Text(), metrics: metricsHandler(service), thumbnails: newThumbnails()}
	host, _, _ := net.SplitHostPort(address)
	machine, _ := os.Hostname()
	s.names = []string{"localhost", host, machine, machine + ".local"}

	files, _ := fs.Sub(static, "static")
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	mux.HandleFunc("GET /state", s.serveState)
	mux.HandleFunc("GET /preview/{key}", s.servePreview)
	mux.HandleFunc("GET /thumbnail/{seq}", s.serveThumbnail)
	s.page = http.StripPrefix("/"+s.token, mux)
	return s
}

// Link returns the page's address, token included, when it is served on addr.
func (s *Site) Link(addr net.Addr) string {
	host, port, _ := net.SplitHostPort(addr.String())
	if net.ParseIP(host).IsUnspecified() {
		host = "localhost"
	}
	return "http://" + net.JoinHostPort(host, port) + "/" + s.token + "/"
}

func (s *Site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cache-Control", "no-store")

	token, _, slash := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	switch {
	case !s.ownHost(r):
		http.Error(w, "This host name is not the gateway's. Use its address, or give the name in --http.", http.StatusForbidden)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		h.Set("Allow", "GET, HEAD")
		http.Error(w, "The page is read-only. Use edgectl.", http.StatusMethodNotAllowed)
	case r.URL.Path == "/metrics":
		s.metrics.ServeHTTP(w, r)
	case subtle.ConstantTimeCompare([]byte(token), []byte(s.token)) != 1:
		http.Error(w, `Open the link that "edgectl status" prints. It changes when edged restarts.`, http.StatusForbidden)
	case !slash:
		http.Redirect(w, r, "/"+s.token+"/", http.StatusFound)
	default:
		s.page.ServeHTTP(w, r)
	}
}

// ownHost keeps out a web site that has pointed its own name at this address.
func (s *Site) ownHost(r *http.Request) bool {
	host := (&url.URL{Host: r.Host}).Hostname()
	if ip, err := netip.ParseAddr(host); err == nil {
		local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		return ip.IsLoopback() || ok && local.IP.Equal(ip.AsSlice())
	}
	for _, name := range s.names {
		if name != "" && strings.EqualFold(host, name) {
			return true
		}
	}
	return false
}
