package web

import (
	"context"
	"fmt"
	"os/exec"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	cdppage "github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// patience is far longer than anything takes, even on a busy machine.
const patience = 2 * time.Minute

// A browser is one tab of a headless Chromium.
type browser struct {
	t         *testing.T
	tab       context.Context
	downloads string
}

func startBrowser(t *testing.T) *browser {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH")
	}
	b := &browser{t: t, downloads: t.TempDir()}
	process, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.WSURLReadTimeout(patience),
		// Chromium is to reach nothing but the test's server.
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)...)
	t.Cleanup(stop)
	b.tab, stop = chromedp.NewContext(process)
	t.Cleanup(stop)
	must(t, chromedp.Do(b.tab)) // the browser lives as long as the context of its first use
	_, err = chromedp.CallBrowser(b.tab, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: b.downloads})
	must(t, err)
	call(b, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	b.resize(1200, 900)
	return b
}

func call[P, R any](b *browser, command cdp.Command[P, R], params P) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, patience)
	defer cancel()
	_, err := chromedp.Call(ctx, command, params)
	must(b.t, err)
}

func (b *browser) act(action chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, patience)
	defer cancel()
	must(b.t, chromedp.Do(ctx, action))
}

// helpers are what the tests' scripts may use.
const helpers = `
const $ = s => document.querySelector(s), $$ = s => [...document.querySelectorAll(s)];
const text = s => $$(s).map(node => node.innerText).join("|");
const find = (s, words) => $$(s).find(node => node.innerText.includes(words));
`

// eval returns the value of an expression, or the error that it throws.
func (b *browser) eval(expression string) (value string, ok bool) {
	ctx, cancel := context.WithTimeout(b.tab, patience)
	defer cancel()
	script := "(async () => {" + helpers + "return String(await (" + expression + "))})()"
	value, err := chromedp.Run(ctx, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
	if err != nil {
		return err.Error(), false // as also while a page is being replaced
	}
	return value, true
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

func (b *browser) press(keys string, held ...chromedp.Modifier) {
	b.t.Helper()
	b.act(chromedp.KeyEvent(keys, chromedp.KeyModifiers(held...)))
}

// choose sets a field, as a person's choice in it does.
func (b *browser) choose(selector, value string) {
	b.t.Helper()
	b.do(fmt.Sprintf(`$(%q).value = %q, $(%[1]q).dispatchEvent(new Event("change", {bubbles: true}))`, selector, value))
}

func (b *browser) reload() { b.act(chromedp.Reload()) }
func (b *browser) back()   { b.do("history.back()") }

func (b *browser) closeViewer() {
	b.t.Helper()
	b.press(kb.Escape)
	b.until(`$("#viewer").open`, false)
}

func (b *browser) resize(width, height int64) { b.act(chromedp.EmulateViewport(width, height)) }

// visit does not wait for the page to load, since an address that differs only in its fragment loads nothing.
func (b *browser) visit(url string) {
	b.t.Helper()
	call(b, cdppage.Navigate, cdppage.NavigateParams{URL: url})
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
