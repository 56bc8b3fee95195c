package web

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// patience is far longer than anything takes, even on a busy machine.
const patience = 2 * time.Minute

// A browser is one tab of a headless Chromium, driven by the DevTools protocol over a pipe.
type browser struct {
	t         *testing.T
	to, from  *os.File
	replies   *bufio.Reader
	session   string
	calls     int
	downloads string
}

func startBrowser(t *testing.T) *browser {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH")
	}
	b := &browser{t: t, downloads: t.TempDir()}
	profile, err := os.MkdirTemp("", "chromium") //nolint:usetesting // a dying child may still write there, which would fail the test
	must(t, err)
	cmd := exec.Command(chromium, "--headless", "--disable-gpu", "--no-first-run", "--user-data-dir="+profile,
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic", "--disable-dev-shm-usage",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe", "--no-startup-window")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	commands, to, err := os.Pipe()
	must(t, err)
	from, replies, err := os.Pipe()
	must(t, err)
	b.to, b.from, b.replies = to, from, bufio.NewReader(from)
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{commands, replies}, &syscall.SysProcAttr{Setpgid: true}
	must(t, cmd.Start())
	commands.Close()
	replies.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		to.Close()
		from.Close()
		os.RemoveAll(profile)
	})

	var tab struct{ TargetID, SessionID string }
	b.call("Browser.setDownloadBehavior", object{"behavior": "allow", "downloadPath": b.downloads}, nil)
	b.call("Target.createTarget", object{"url": "about:blank"}, &tab)
	b.call("Target.attachToTarget", object{"targetId": tab.TargetID, "flatten": true}, &tab)
	b.session = tab.SessionID
	b.call("Emulation.setFocusEmulationEnabled", object{"enabled": true}, nil)
	b.resize(1200, 900)
	return b
}

type object = map[string]any

func (b *browser) call(method string, params object, result any) {
	b.t.Helper()
	must(b.t, b.try(method, params, result))
}

func (b *browser) try(method string, params object, result any) error {
	b.t.Helper()
	b.calls++
	message := object{"id": b.calls, "method": method, "params": params}
	if b.session != "" {
		message["sessionId"] = b.session
	}
	encoded, err := json.Marshal(message)
	must(b.t, err)
	_, err = b.to.Write(append(encoded, 0))
	must(b.t, err)
	must(b.t, b.from.SetReadDeadline(time.Now().Add(patience)))
	for {
		encoded, err := b.replies.ReadBytes(0)
		must(b.t, err)
		var reply struct {
			ID            int
			Result, Error json.RawMessage
		}
		must(b.t, json.Unmarshal(encoded[:len(encoded)-1], &reply))
		switch {
		case reply.ID != b.calls: // an event
		case reply.Error != nil:
			return fmt.Errorf("%s: %s", method, reply.Error)
		case result == nil:
			return nil
		default:
			return json.Unmarshal(reply.Result, result)
		}
	}
}

// helpers are what the tests' scripts may use.
const helpers = `
const $ = s => document.querySelector(s), $$ = s => [...document.querySelectorAll(s)];
const text = s => $$(s).map(node => node.innerText).join("|");
const find = (s, words) => $$(s).find(node => node.innerText.includes(words));
`

// eval returns the value of an expression, or the error that it throws.
func (b *browser) eval(expression string) (value string, ok bool) {
	b.t.Helper()
	var reply struct {
		Result           struct{ Value, Description string }
		ExceptionDetails any
	}
	script := "(async () => {" + helpers + "return String(await (" + expression + "))})()"
	if err := b.try("Runtime.evaluate", object{"expression": script, "awaitPromise": true}, &reply); err != nil {
		return err.Error(), false // as while a page is being replaced
	}
	return reply.Result.Value + reply.Result.Description, reply.ExceptionDetails == nil
}

// until waits for an expression to have a value.
func (b *browser) until(expression string, want any) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(15 * time.Millisecond) {
		if got, ok := b.eval(expression); ok && got == fmt.Sprint(want) {
			return
		} else if time.Now().After(deadline) {
			page, _ := b.eval("document.body.innerText")
			b.t.Fatalf("%s is %q, want %v; the page says:\n%.3000s", expression, got, want, page)
		}
	}
}

// do repeats an expression until it no longer throws.
func (b *browser) do(expression string) {
	b.t.Helper()
	b.until("("+expression+", true)", true)
}

// sees waits for words in the visible text of what a selector matches.
func (b *browser) sees(selector, words string) {
	b.t.Helper()
	b.until(fmt.Sprintf("text(%q).includes(%q)", selector, words), true)
}

func (b *browser) click(selector, words string) {
	b.t.Helper()
	b.do(fmt.Sprintf("find(%q, %q).click()", selector, words))
}

func (b *browser) press(key string) {
	b.t.Helper()
	for _, kind := range []string{"keyDown", "keyUp"} {
		b.call("Input.dispatchKeyEvent", object{"type": kind, "key": key, "windowsVirtualKeyCode": map[string]int{"Enter": 13, "Escape": 27}[key]}, nil)
	}
}

func (b *browser) resize(width, height int) {
	b.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil)
}

func (b *browser) visit(url string) {
	b.t.Helper()
	b.call("Page.navigate", object{"url": url}, nil)
}

// run is t.Run for a step in the same tab, and ends the test if that fails.
func (b *browser) run(name string, step func(*testing.T, *browser)) {
	outer := b.t
	passed := outer.Run(name, func(t *testing.T) {
		b.t = t
		step(t, b)
	})
	if b.t = outer; !passed {
		outer.FailNow()
	}
}
