package config

import (
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func load(t *testing.T, content string) (Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "edged.toml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	const clean = `# a gateway
listen = "off"
group_access = true
log_level = "debug"
bandwidth_limit = "125 kB/s" # 1 Mbit/s
inbox_quota = "1.5 GB"
min_free = 1_000
idle_timeout = "1m 30s"
`
	want := Default()
	want.Listen, want.GroupAccess, want.LogLevel = "", true, slog.LevelDebug
	want.BandwidthLimit, want.InboxQuota, want.MinFree = 125_000, 1_500_000_000, 1000
	want.IdleTimeout = 90 * time.Second

	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"clean":           clean,
		"BOM":             "\ufeff" + clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":          utf16,
		"no last newline": strings.TrimSpace(clean),
	} {
		if got, err := load(t, content); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestBadSettingIsAnErrorWithItsLine(t *testing.T) {
	for setting, want := range map[string]string{
		`lisen = ":1"`:               `unknown setting "lisen"`,
		`limits.memory = "1GB"`:      `unknown setting "limits.memory"`,
		`[limits]`:                   "no sections",
		`history_limit = 5`:          "each setting once",
		`listen = :7447`:             `name = "value"`,
		`listen = 7447`:              "HOST:PORT",
		`listen = ":70000"`:          "HOST:PORT",
		`listen = [":1"]`:            "single value",
		`group_access = "ja"`:        "true or false",
		`log_level = "loud"`:         `"debug"`,
		`idle_timeout = 30`:          "with its unit",
		`keepalive = "1s"`:           "the least is 10s",
		`send_memory = 256`:          "the least is 16 MiB",
		`min_free = -1`:              "size in bytes",
		`min_free = "1,5 GB"`:        "size in bytes",
		`min_free = 1.000`:           "size in bytes",
		`bandwidth_limit = "8 Mb/s"`: "bytes a second",
		`bandwidth_limit = 100`:      "bytes a second",
	} {
		_, err := load(t, "history_limit = 10\r\n\r\n"+setting+"\r\n")
		if err == nil || !strings.Contains(err.Error(), "line 3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want line 3 and %q", setting, err, want)
		}
	}
}

func TestPassphraseFileIsRelativeToTheConfigFile(t *testing.T) {
	c, err := load(t, `passphrase_file = "secret"`)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(filepath.Join(filepath.Dir(c.PassphraseFile), "edged.toml")); err != nil {
		t.Errorf("%s is not beside the config file", c.PassphraseFile)
	}
}

func TestPrintedSettingsLoadAgain(t *testing.T) {
	want := Default()
	want.Managed = []string{"/srv/camera", "/media/a, b", "http://192.0.2.1/snapshot.jpg"}
	want.Listen, want.PassphraseFile, want.BandwidthLimit = "", `/it's "here"`, 125_001
	if got, err := load(t, want.String()); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestPackagedFileShowsEveryDefault(t *testing.T) {
	data, err := os.ReadFile("../../packaging/edged.toml")
	if err != nil {
		t.Fatal(err)
	}
	uncommented := regexp.MustCompile(`(?m)^#(\w)`).ReplaceAllString(string(data), "$1")
	want := Default()
	want.GroupAccess = true
	if got, err := load(t, uncommented); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	for name := range want.settings() {
		if !strings.Contains(uncommented, "\n"+name+" = ") {
			t.Errorf("%s is missing", name)
		}
	}
}

func TestPassphraseIgnoresWhatEditorsAdd(t *testing.T) {
	path := filepath.Join(t.TempDir(), "passphrase")
	for content, want := range map[string]string{"a b \r\n": "a b ", "ab\n": "ab", "\ufeffab\r\n": "ab", "\xff\xfea\x00b\x00\r\x00\n\x00": "ab", "\n": ""} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadPassphrase(path); string(got) != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v", content, got, err)
		}
	}
}

func TestManagedURLWithAPasswordIsRefusedWithoutQuotingIt(t *testing.T) {
	for _, url := range []string{"http://admin:secret@c/a", "http://c/a?pwd=secret", "http://admin:secret/@c/a"} {
		if _, err := load(t, "managed = ['"+url+"']"); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestProxysPasswordIsNeitherQuotedNorPrinted(t *testing.T) {
	for _, url := range []string{"u:secret@p:1", "http://u:secret@p", "http://u:1/secret@p:1", "http://u:1#secret@p:1", "https://u:secret@p:1", "http://u:%secret@p:1"} {
		if _, err := load(t, "proxy = '"+url+"'"); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", url, err)
		}
	}
	if c, err := load(t, "proxy = 'socks5://u:secret@p:1'"); err != nil || strings.Contains(c.String(), "secret") || !strings.Contains(c.String(), "@p:1") {
		t.Errorf("it prints %s (%v)", c, err)
	}
}
