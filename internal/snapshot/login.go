package snapshot

import (
	"crypto"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/icholy/digest"
)

// A login answers a challenge, by digest where the camera offers that.
type login struct {
	user      *url.Userinfo
	transport http.RoundTripper
	sent      bool
}

func (l *login) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.transport.RoundTrip(request)
	// Only a nonce that has gone stale earns a second try.
	for try := 0; try < 2 && err == nil && response.StatusCode == http.StatusUnauthorized && l.user != nil; try++ {
		answered := request.Clone(request.Context())
		if !l.answer(answered, challenges(response.Header), try > 0) {
			break
		}
		response.Body.Close()
		l.sent = true
		response, err = l.transport.RoundTrip(answered)
	}
	return response, err
}

// answer adds the login to a request, if it can.
func (l *login) answer(request *http.Request, offers []string, onlyStale bool) bool {
	password, _ := l.user.Password()
	for _, offer := range offers {
		challenge := parseDigest(offer)
		if challenge.Nonce == "" || onlyStale && !challenge.Stale {
			continue
		}
		if answer, err := respond(challenge, digest.Options{Method: request.Method, URI: request.URL.RequestURI(), Username: l.user.Username(), Password: password}); err == nil {
			request.Header.Set("Authorization", answer.String())
			return true
		}
	}
	// A camera that offers a digest is never sent the password itself, even if the digest cannot be answered.
	if onlyStale || !slices.ContainsFunc(offers, basicScheme.MatchString) || slices.ContainsFunc(offers, mentionsDigest) {
		return false
	}
	request.SetBasicAuth(l.user.Username(), password)
	return true
}

var sessionHashes = map[string]crypto.Hash{"MD5-SESS": crypto.MD5, "SHA-256-SESS": crypto.SHA256, "SHA-512-256-SESS": crypto.SHA512_256}

// respond adds to the library the "-sess" algorithms, which differ only in A1 (RFC 7616, section 3.4.2).
func respond(c digest.Challenge, o digest.Options) (*digest.Credentials, error) {
	algorithm := c.Algorithm
	if hash, ok := sessionHashes[strings.ToUpper(algorithm)]; ok && len(c.QOP) > 0 {
		sum := func(parts ...string) string {
			h := hash.New()
			h.Write([]byte(strings.Join(parts, ":")))
			return fmt.Sprintf("%x", h.Sum(nil))
		}
		o.Cnonce = rand.Text()
		o.A1, c.Algorithm = sum(sum(o.Username, c.Realm, o.Password), c.Nonce, o.Cnonce), algorithm[:len(algorithm)-len("-sess")]
	}
	answer, err := digest.Digest(&c, o)
	if err == nil {
		answer.Algorithm = algorithm
	}
	return answer, err
}

// parseDigest returns the zero value for another scheme. The library's parser
// knows neither names in capitals nor spaces in qop, which the RFC allows.
func parseDigest(offer string) digest.Challenge {
	list, ok := digest.CutPrefix(offer)
	if !ok {
		return digest.Challenge{}
	}
	p := map[string]string{}
	for _, item := range listItem.FindAllString(list, -1) {
		name, value, _ := strings.Cut(item, "=")
		if value = strings.TrimSpace(value); value != "" && quoted.FindString(value) == value {
			value = escaped.ReplaceAllString(value[1:len(value)-1], "$1")
		}
		p[strings.ToLower(strings.TrimSpace(name))] = value
	}
	return digest.Challenge{
		Realm: p["realm"], Nonce: p["nonce"], Opaque: p["opaque"], Algorithm: p["algorithm"],
		QOP:   strings.Fields(strings.ReplaceAll(strings.ToLower(p["qop"]), ",", " ")),
		Stale: strings.EqualFold(p["stale"], "true"), Userhash: strings.EqualFold(p["userhash"], "true"),
	}
}

const quotedString = `"(?:[^"\\]|\\.)*"`

var (
	quoted      = regexp.MustCompile(quotedString)
	escaped     = regexp.MustCompile(`\\(.)`)
	listItem    = regexp.MustCompile(`(?:` + quotedString + `|[^,])+`)
	parameter   = regexp.MustCompile(`^[^\s=]+\s*=`)
	basicScheme = regexp.MustCompile(`(?i)^basic(\s|,|$)`)
)

// challenges returns each challenge by itself. A line may hold several, with commas
// both between them and between their parameters (RFC 9110, section 11.6.1).
func challenges(h http.Header) (list []string) {
	for _, line := range h.Values("WWW-Authenticate") {
		for _, item := range listItem.FindAllString(line, -1) {
			switch item = strings.TrimSpace(item); {
			case item == "":
			case parameter.MatchString(item) && len(list) > 0:
				list[len(list)-1] += ", " + item
			default:
				list = append(list, item)
			}
		}
	}
	return list
}

func mentionsDigest(challenge string) bool {
	return strings.Contains(strings.ToLower(quoted.ReplaceAllString(challenge, "")), "digest")
}
