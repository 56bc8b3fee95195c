package snapshot

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/icholy/digest"
)

// login answers a challenge, by digest where the camera offers that.
type login struct{ user *url.Userinfo }

func (l login) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := transport.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusUnauthorized || l.user == nil {
		return response, err
	}
	offers := challenges(response.Header)
	challenge, noDigest := digest.FindChallenge(http.Header{"Www-Authenticate": offers})
	// A camera that offers a digest is never sent the password itself, even if the digest cannot be answered.
	if noDigest != nil && (!slices.ContainsFunc(offers, basicScheme.MatchString) || slices.ContainsFunc(offers, mentionsDigest)) {
		return response, nil
	}
	response.Body.Close()
	request = request.Clone(request.Context())
	password, _ := l.user.Password()
	if noDigest == nil {
		answer, err := digest.Digest(challenge, digest.Options{
			Method: request.Method, URI: request.URL.RequestURI(), Username: l.user.Username(), Password: password,
		})
		if err != nil {
			return nil, err
		}
		request.Header.Set("Authorization", answer.String())
	} else {
		request.SetBasicAuth(l.user.Username(), password)
	}
	return transport.RoundTrip(request)
}

const quotedString = `"(?:[^"\\]|\\.)*"`

var (
	quoted      = regexp.MustCompile(quotedString)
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
