package settings

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
)

func TestAShownFileMeansTheSameOrIsRefused(t *testing.T) {
	for path, hasSecret := range map[string]bool{
		"/srv/camera":                            false,
		"http://camera.test/s.jpg":               false,
		"http://camera.test/last picture.jpg":    false,
		"http://admin@camera.test/s.jpg":         true,
		"http://admin:hunter2@camera.test/s.jpg": true,
		"https://camera.test/s.jpg?pw=hunter2":   true,
	} {
		text := "[[watch]]\nto = 'office'\npath = '" + path + "'\n"
		if strings.HasPrefix(path, "http") {
			text += "every = '10m'\n"
		}
		shown, err := redact([]byte(text))
		if err != nil || strings.Contains(string(shown), "hunter2") {
			t.Fatalf("%s is shown as %q, %v", path, shown, err)
		}
		got, err := parse(shown)
		want, _ := parse([]byte(strings.Replace(text, "last picture", "last%20picture", 1)))
		if hasSecret && (err == nil || !strings.Contains(err.Error(), "login")) || !hasSecret && (err != nil || !proto.Equal(got, want)) {
			t.Errorf("the file that is shown for %s parses as %v, %v", path, got, err)
		}
	}
}
