// Package web serves a node's page and its Prometheus metrics.
//
// The page's token is the first part of its path. A cookie would not do: browsers
// send those to every port of a host.
package web

import (
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/edged/edged/node/admin"
)

//go:embed static
var static embed.FS

// A Site is the page and the metrics of one node.
type Site struct {
	service *admin.Service
	token   string
	machine string
	names   []string      // by which the page may be reached, besides its addresses
	tick    time.Duration // between two looks at the node
	page    http.Handler
	metrics http.Handler
	painter *painter
}

// New returns a site with a new token. address is the HOST:PORT that the operator gave for it.
func New(service *admin.Service, address string) *Site {
	s := &Site{service: service, token: rand.Text(), tick: time.Second, metrics: metricsHandler(service)}
	s.painter = newPainter(service.Node.ReceiveBudget())
	host, _, _ := net.SplitHostPort(address)
	s.machine, _ = os.Hostname()
	s.names = []string{"localhost", host, s.machine, s.machine + ".local"}

	files, _ := fs.Sub(static, "static")
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	mux.HandleFunc("GET /changes", s.serveChanges)
	mux.Handle("GET /peer/{id}", asJSON(s.peerDetails))
	mux.Handle("GET /files", asJSON(s.files))
	mux.Handle("GET /around/{id}", asJSON(s.around))
	mux.Handle("GET /folders", asJSON(s.folders))
	mux.HandleFunc("GET /arriving/{key}", s.serveArriving)
	mux.Handle("GET /thumbnail/{seq}", s.withFile(s.serveThumbnail))
	mux.Handle("GET /picture/{seq}", s.withFile(s.servePicture))
	mux.Handle("GET /download/{seq}", s.withFile(serveDownload))
	mux.Handle("GET /pages/{seq}", s.withFile(s.servePages))
	mux.HandleFunc("GET /preview/{id}", s.servePreview)
	mux.Handle("GET /undecided", asJSON(s.undecided))
	mux.Handle("POST /fetch", s.decide(service.Node.Offers().Request))
	mux.Handle("POST /discard", s.decide(service.Node.Offers().Discard))
	s.page = http.StripPrefix("/"+s.token, http.NewCrossOriginProtection().Handler(mux))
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
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")

	token, _, slash := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	switch {
	case !s.ownHost(r) && (r.URL.Path != "/metrics" || fromBrowser(r)):
		http.Error(w, "This host name is not the gateway's. Use its address, or give the name in --http.", http.StatusForbidden)
	case r.URL.Path == "/metrics" && (r.Method == http.MethodGet || r.Method == http.MethodHead):
		s.metrics.ServeHTTP(w, r)
	case subtle.ConstantTimeCompare([]byte(token), []byte(s.token)) != 1:
		http.Error(w, `Open the link that "edgectl status" prints. It changes when edged restarts.`, http.StatusForbidden)
	case !slash:
		http.Redirect(w, r, "/"+s.token+"/", http.StatusFound)
	default:
		s.page.ServeHTTP(patientWriter{w}, r)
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

// fromBrowser reports whether such a web site may have made the request. Scrapers name no language.
func fromBrowser(r *http.Request) bool {
	return r.Header["Accept-Language"] != nil || strings.HasPrefix(r.UserAgent(), "Mozilla/")
}

func asJSON(get func(*http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch value, err := get(r); {
		case errors.Is(err, errBadRequest):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case errors.Is(err, errNoFile):
			http.Error(w, err.Error(), http.StatusNotFound)
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(value)
		}
	}
}

// A patientWriter lets a response take any time, as long as the browser keeps reading.
type patientWriter struct{ http.ResponseWriter }

func (w patientWriter) Write(p []byte) (int, error) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(2 * time.Minute)) // else the server's holds
	return w.ResponseWriter.Write(p)
}

func (w patientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
