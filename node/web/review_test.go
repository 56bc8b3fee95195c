package web

import (
	"bytes"
	"fmt"
	"image"
	"image/jpeg"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/node/daemon"
	"github.com/edged/edged/node/internal/peers"
	"github.com/edged/edged/storage/inbox"
	"github.com/edged/edged/storage/preview"
)

// A trail is an office with the previews of two cameras that are asleep. cam1 took a picture on each
// of 60 days from 1 May, named from 60 down to 01, and something has changed in every tenth.
type trail struct {
	*scene
	offers map[int]preview.Offer // of cam1, by name
}

const threePages = "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages<</Count 3>>>>endobj\n"

func newTrail(t *testing.T) *trail {
	var small bytes.Buffer
	must(t, jpeg.Encode(&small, image.NewGray(image.Rect(0, 0, 80, 40)), nil))
	s := &trail{offers: map[int]preview.Offer{}, scene: serve(t, startNode(t, func(o *daemon.Options) {
		must(t, os.MkdirAll(filepath.Join(o.Dir, "inbox/desk"), 0o700))
		for n := 1; n <= 4; n++ {
			must(t, os.WriteFile(filepath.Join(o.Dir, fmt.Sprintf("inbox/desk/%d.jpg", n)), small.Bytes(), 0o600))
		}
		must(t, os.WriteFile(filepath.Join(o.Dir, "inbox/desk/scan.pdf"), append([]byte(threePages), small.Bytes()...), 0o600))
	}))}
	var wg sync.WaitGroup // they share their syncs
	for name, count := range map[string]int{"cam1": 60, "cam2": 1} {
		id := identity.Generate().ID()
		must(t, s.office.Peers().Add(peers.Peer{Name: name, ID: id}))
		for n := 1; n <= count; n++ {
			o := preview.Offer{Peer: id, PeerName: name, ID: fmt.Sprint(n), Name: fmt.Sprintf("%02d.jpg", n), Size: 2e6, Change: &inbox.Change{Score: 0.1}}
			must(t, o.Taken.UnmarshalText(fmt.Appendf(nil, "exif 2024-%02d-%02dT23:30:00", 5+(60-n)/31, 1+(60-n)%31)))
			if n%10 == 0 {
				o.Change = &inbox.Change{Score: 0.5 + float64(n*7%60)/200, X: 0.5, Y: 0.25, Width: 0.25, Height: 0.5}
			}
			if name == "cam1" {
				s.offers[n] = o
			}
			wg.Go(func() {
				if err := s.office.Offers().Put(o, container.InMemory(small.Bytes())); err != nil {
					t.Error(err)
				}
			})
		}
	}
	wg.Wait()
	return s
}

func (s *trail) review(b *browser) {
	b.run("order and filters", s.orderAndFilters)
	b.run("addresses", s.addresses)
	b.run("stepping", s.stepping)
	b.run("loading ahead", s.loadingAhead)
	b.run("touch", s.touch)
	b.run("a daemon that is down", s.daemonDown)
	b.run("many at once", s.manyAtOnce)
}

func (s *trail) id(n int) string { return keyText(s.offers[n].Place()) }

// states counts cam1's offers in each state.
func (s *trail) states(t *testing.T) string {
	counts := map[string]int{}
	for o, err := range s.office.Offers().Of(s.offers[1].Peer, "") {
		must(t, err)
		counts[o.State.String()]++
	}
	return fmt.Sprint(counts)
}

const (
	names  = `text("#files:not([aria-busy]) h3").replaceAll(".jpg", "")`
	onShow = `$("#stage[aria-busy=false] img").alt`
	// outline gives where the first outline within an element lies, in hundredths of an image twice as wide as high.
	outline = `(within => {
		const box = within.querySelector("img").getBoundingClientRect(), line = within.querySelector(".region rect").getBoundingClientRect();
		const top = box.y + (box.height - box.width / 2) / 2;
		return [line.x + line.width / 2 - box.x, 2 * (line.y + line.height / 2 - top)].map(n => Math.round(200 * n / box.width) / 2);
	})`
	// place gives the zoom, and the share of the picture that is left of the stage.
	place = `($("#frame").clientWidth / $("#stage").clientWidth).toFixed(2) + " " + (-$("#frame").offsetLeft / $("#frame").clientWidth).toFixed(2)`
)

func (s *trail) orderAndFilters(_ *testing.T, b *browser) {
	b.visit(s.link)
	b.click("#folders a", "cam1")
	b.until(`text("#path [aria-current]") + " " + `+firstAndCount, "cam1 01.jpg 48")
	b.sees("#files li:first-child", "2024-06-29 23:30:00")
	b.choose("#order", "oldest")
	b.until(firstAndCount, "60.jpg 48")
	b.choose("#from", "2024-05-30")
	b.choose("#day", "2024-06-01")
	b.until(names, "31|30|29")
	b.choose("#show", "unchanged")
	b.reload()
	b.until(names+` + " " + $$("#filters [name]").map(field => field.value)`, "31|29 oldest,unchanged,2024-05-30,2024-06-01")

	b.visit(s.link + "#in=cam1&show=changed")
	b.until(names, "10|20|30|40|50|60")
	b.choose("#order", "change")
	b.until(names, "50|40|30|20|10|60")
	b.sees("#files li:first-child", "changed 0.75")
	b.until(outline+`($("#files li"))`, "62.5,50")

	b.do(`$("#files .tile").focus()`)
	b.press("]")
	b.sees("#notice", "No picture here has a score that matches")
	b.until(`document.activeElement.innerText`, "cam2")
	b.press("[")
	b.until(focused, "50.jpg")

	b.visit(s.link + "#in=desk")
	b.click("#files:not([aria-busy]) .tile", "scan.pdf")
	b.sees("#caption", "the first of 3 pages")
	b.closeViewer()
}

func (s *trail) addresses(_ *testing.T, b *browser) {
	b.visit("about:blank")
	b.visit(s.link + "#in=cam1&open=" + s.id(47))
	b.until(onShow, "cam1/47.jpg")
	b.sees("#caption", "taken 2024-05-14 23:30:00")
	b.press(kb.ArrowRight + kb.ArrowRight + kb.ArrowRight) // onto the second page
	b.until(onShow, "cam1/50.jpg")
	b.until(outline+`($("#frame"))`, "62.5,50")
	b.reload()
	b.until(onShow+` + " " + $("#next").ariaDisabled + " " + $$("#files .tile").length`, "cam1/50.jpg false 48")
	b.back()
	b.until(`$("#viewer").open + " " + `+focused, "false 50.jpg")
	b.do("history.forward()")
	b.until(onShow, "cam1/50.jpg")
	b.closeViewer()

	// Closing shows the last picture's tile, and not the part of the page where the first was opened.
	b.visit(s.link + "#in=cam1")
	b.click("#files:not([aria-busy]) .tile", "01.jpg")
	for n := 1; n < 13; n++ {
		b.until(`text("#title")`, fmt.Sprintf("cam1/%02d.jpg", n))
		b.press(kb.ArrowRight)
	}
	b.until(onShow, "cam1/13.jpg")
	b.closeViewer()
	b.do("await new Promise(requestAnimationFrame)")
	b.until(focused+` + " " + (document.activeElement.getBoundingClientRect().bottom < innerHeight)`, "13.jpg true")

	b.visit(s.link + "#in=cam1&open=123")
	b.sees("#stage", "This file is no longer here")
	b.closeViewer()
}

func (s *trail) stepping(_ *testing.T, b *browser) {
	b.visit(s.link + "#in=cam1&open=" + s.id(10))
	b.until(onShow, "cam1/10.jpg")
	b.press("++")
	b.until(place, "2.25 0.40") // on what has changed
	b.press(kb.ArrowLeft, chromedp.ModifierShift)
	b.until(place, "2.25 0.31")
	b.press(kb.ArrowRight)
	b.until(onShow+" + ' ' + "+place, "cam1/11.jpg 2.25 0.31")
	b.closeViewer()
}

func (s *trail) loadingAhead(t *testing.T, b *browser) {
	picture := func(n int) string { return "picture/" + s.seq(t, fmt.Sprintf("desk/%d.jpg", n)) }
	s.slow.Store(new(picture(2)))
	b.visit(s.link + "#in=desk&order=oldest&open=" + s.seq(t, "desk/1.jpg"))
	b.until(onShow, "desk/1.jpg")
	// The stage is looked at after each change, and so before each frame.
	b.do(`window.gaps = 0, new MutationObserver(() => gaps += !$("#stage img")?.naturalWidth).observe($("#stage"), {childList: true, subtree: true, attributes: true})`)
	b.do(`performance.clearResourceTimings()`)
	b.press(kb.ArrowRight)
	b.until(`[text("#title"), text("#message"), $("#stage img").alt]`, "desk/2.jpg,Loading…,desk/1.jpg")
	s.slow.Store(nil)
	b.until(onShow, "desk/2.jpg")

	b.until(fmt.Sprintf(`performance.getEntriesByType("resource").some(r => r.name.endsWith(%q))`, picture(4)), true)
	s.slow.Store(new(picture(3))) // which has been loaded by now, and is not asked for again
	b.press(kb.ArrowRight)
	b.until(onShow+" + ' ' + gaps", "desk/3.jpg 0")
	s.slow.Store(nil)
	b.closeViewer()
}

// drag moves fingers along the middle of a phone, each from one place to another.
func (b *browser) drag(fingers ...[2]float64) {
	for i, kind := range []input.DispatchTouchEventType{"touchStart", "touchMove", "touchEnd"} {
		points := []*input.TouchPoint{}
		for id := 0; id < len(fingers) && i < 2; id++ {
			points = append(points, &input.TouchPoint{X: fingers[id][i], Y: 300, ID: new(float64(id))})
		}
		call(b, input.DispatchTouchEvent, input.DispatchTouchEventParams{Type: kind, TouchPoints: points})
	}
}

func (s *trail) touch(_ *testing.T, b *browser) {
	b.act(chromedp.EmulateViewport(320, 640, chromedp.EmulateTouch))
	b.visit(s.link + "#in=cam1&open=" + s.id(2))
	b.until(onShow, "cam1/02.jpg")
	b.drag([2]float64{250, 100})
	b.until(onShow, "cam1/03.jpg")
	b.drag([2]float64{120, 80}, [2]float64{200, 240})
	b.until(place, "2.00 0.25")
	b.drag([2]float64{200, 136})
	b.until(onShow+" + ' ' + "+place, "cam1/03.jpg 2.00 0.35")
	b.until(`$$("#viewer button").every(button => button.getBoundingClientRect().right <= 320)`, true)
	b.closeViewer()
	b.until(`document.documentElement.scrollWidth <= document.documentElement.clientWidth`, true)
	b.resize(1200, 900)
}

func (s *trail) daemonDown(_ *testing.T, b *browser) {
	b.visit("about:blank")
	s.slow.Store(new("preview/" + s.id(1)))
	b.visit(s.link + "#in=cam1")
	b.click("#files:not([aria-busy]) .tile", "01.jpg")
	b.sees("#stage", "Loading")
	s.down.Store(true)
	s.slow.Store(nil)
	s.server.CloseClientConnections()
	b.sees("#stage", "edged does not answer")
	b.until(`text("#files li:first-child .picture") + " " + document.body.innerText.includes("no picture")`, "not loaded yet false")
	b.press("f")
	b.sees("#caption", "Not asked for: edged does not answer")
	s.down.Store(false)
	b.until(onShow, "cam1/01.jpg")
	b.closeViewer()
	b.until(`$("#files li:first-child img").naturalWidth`, 80)
}

func (s *trail) manyAtOnce(t *testing.T, b *browser) {
	hasStates := func(want string) {
		t.Helper()
		if got := s.states(t); got != want {
			t.Fatalf("the offers are %s, want %s", got, want)
		}
	}
	b.do(`find("#files .tile", "02.jpg").focus()`)
	b.press(kb.ArrowRight+kb.ArrowRight, chromedp.ModifierShift)
	b.until(`text("#fetch-selected") + " " + $$("#files :checked").length`, "Fetch 3 (6.0\u00a0MB) 3")
	b.press("f")
	b.sees("#outcome", "Asked for 3 originals")
	hasStates("map[offered:57 requested:3]")

	// All that match are on two pages, and those that were asked for are not among them.
	b.click("#select-all", "")
	b.sees("#outcome", "57 previews selected")
	b.press(kb.Delete)
	b.sees("#confirm", "This cannot be undone")
	b.sees("#confirm", "Something has changed in 6 of them")
	b.press(kb.Enter) // on Keep
	b.until(`$("#confirm").open + " " + `+focused, "false 04.jpg")
	b.choose("#show", "unchanged")
	b.until(`!$("#files[aria-busy]") && !find("#files h3", "10.jpg") && $("#discard-selected").hidden`, true)
	hasStates("map[offered:57 requested:3]")

	b.click("#select-all", "")
	b.sees("#outcome", "51 previews selected")
	b.do(`$("#discard-selected").focus()`)
	b.press(kb.Enter)
	b.sees("#confirm", "Discard 51 originals?")
	b.press(kb.Tab + kb.Enter)
	b.sees("#outcome", "Discarded 51 originals")
	hasStates("map[discarded:51 offered:6 requested:3]")
	b.until(`document.activeElement.className`, "tile") // since the button has gone
	b.click("#files .discarded button", "Try to fetch")
	b.sees("#outcome", "Asked for 1 original")
	hasStates("map[discarded:50 offered:6 requested:4]")

	// The focus goes to the next file when its own leaves, and an open picture that leaves still has its neighbours.
	b.do(`find("#files .tile", "05.jpg").focus()`)
	must(t, s.office.Offers().Remove(s.offers[5]))
	b.until(focused, "06.jpg")
	b.press(kb.Enter)
	b.until(onShow, "cam1/06.jpg")
	must(t, s.office.Offers().Remove(s.offers[6]))
	b.sees("#stage", "This file is no longer here")
	b.press(kb.ArrowRight)
	b.until(onShow, "cam1/07.jpg")
	b.closeViewer()
	b.until(focused, "07.jpg")
}
