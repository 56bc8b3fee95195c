package unattended_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFleetEnrolsAndDeliversThroughAProxyWhosePasswordShowsNowhere(t *testing.T) {
	const password = "s3cret-word"
	for scheme, start := range map[string]func(*testing.T) string{
		"http": func(t *testing.T) string {
			return serve(t, "tinyproxy", func(port string) []string {
				file := filepath.Join(t.TempDir(), "conf")
				write(t, file, fmt.Appendf(nil, "Port %s\nListen 127.0.0.1\nTimeout 600\nBasicAuth cam %s\n", port, password))
				return []string{"-d", "-c", file}
			})
		},
		"socks5": func(t *testing.T) string {
			return serve(t, "microsocks", func(port string) []string {
				return []string{"-i", "127.0.0.1", "-p", port, "-u", "cam", "-P", password}
			})
		},
	} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			proxy := start(t)
			hub, cam := newDaemon(t, "hub", brisk...), newDaemon(t, "cam")
			var shown []any
			restart := func(password, direct string) {
				cam.configure(append(brisk[:len(brisk):len(brisk)], fmt.Sprintf("proxy = '%s://cam:%s@%s'\nno_proxy = [%q]", scheme, password, proxy, direct))...)
				cam.restart()
			}
			hub.start()
			startFleet(t, hub)
			hub.prints("connected:true", "fleet", "status")

			// With a wrong password nothing connects, so nothing goes round the proxy.
			restart(password+"2", "*.lan")
			_, err := cam.try("fleet", "join", hub.ctl("fleet", "invite", "cam")[0]["token"].(string))
			if shown = append(shown, err); !strings.Contains(fmt.Sprint(err), "the proxy "+proxy) || !strings.Contains(fmt.Sprint(err), "password") {
				t.Errorf("joining with a wrong password: %v", err)
			}
			restart(password, "*.lan")
			enrol(t, hub, cam)
			send := func(wait string) {
				file := filepath.Join(t.TempDir(), "file")
				write(t, file, []byte(file))
				cam.ctl("send", file, "--to", "hub", wait)
			}
			send("--wait") // through the relay
			hub.ctl("fleet", "set", "hub", "--address", hub.link.address())
			cam.prints(hub.link.address(), "peer", "list")
			eventually(t, "a file goes directly", func() bool { send("--wait"); return hub.link.count() > 0 })

			restart(password+"2", "*.lan")
			send("--no-wait")
			cam.prints("the proxy "+proxy, "peer", "show", "hub")
			printed, err := exec.Command(filepath.Join(bin, "edged"), "--dir", cam.dir, "--check").CombinedOutput()
			check(t, err)
			shown = append(shown, string(printed), cam.ctl("status"), cam.ctl("fleet", "status"), cam.ctl("queue"), cam.peer("hub"))
			restart(password+"2", "127.0.0.0/8")
			cam.drain()

			for _, path := range append(filesIn(cam.dir), cam.logFile) {
				if content, _ := os.ReadFile(path); path != cam.path("edged.toml") && strings.Contains(string(content), password) {
					t.Errorf("the password is in %s", path)
				}
			}
			if strings.Contains(fmt.Sprint(shown...), password) {
				t.Errorf("the password shows in %v", shown)
			}
		})
	}
}
