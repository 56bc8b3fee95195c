package web

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/edged/edged/node/internal/health"
)

func (s *scene) testBrowser(t *testing.T) {
	b := startBrowser(t)
	b.visit(s.link)
	b.run("health leads", s.healthLeads)
	b.run("pictures are right", s.picturesAreRight)
	b.run("paging", s.paging)
	b.run("keyboard", s.keyboard)
	b.run("files stay inert", s.filesStayInert)
	b.run("fetching", s.fetching)
	b.run("queue and peers", s.queueAndPeers)
	b.run("changes keep the selection", s.changesKeepTheSelection)
	b.run("phone", s.phone)
	b.run("health does not flatter", s.healthDoesNotFlatter)
	b.run("old figures look old", s.oldFiguresLookOld)
	b.resize(1200, 900)
	newTrail(t).review(b)
}

func (s *scene) healthLeads(_ *testing.T, b *browser) {
	b.sees("main > :first-child", "Files from greedy are refused for lack of room")
	b.sees("#health", markup)
	b.sees("#totals", "of 500 MB")
	b.sees("#health", "camera: the lens is wet")
	b.until("document.title", "(4) "+s.site.Load().machine+" · edged")
	b.click("#tabs a", "Gateways")
	b.sees("#gateways .card:first-child", "camera\nhas a problem")

	// A node that only receives has no cards about sending.
	b.visit(serve(b.t, startNode(b.t, nil)).link)
	b.sees("#health", "All is well")
	b.sees("#notice", "Nothing has arrived yet")
	b.until(`text("#totals dt")`, "Disk")
	b.visit(s.link)
}

// quarters gives an image's shape, and each quarter's red, green and blue on a scale of 0 to 3.
const quarters = `(image => {
	const canvas = new OffscreenCanvas(64, 64).getContext("2d");
	canvas.drawImage(image, 0, 0, 64, 64);
	const at = ([x, y]) => [...canvas.getImageData(x, y, 1, 1).data.slice(0, 3)].map(v => Math.round(v / 85)).join("");
	return [image.naturalWidth / image.naturalHeight, ...[[16, 16], [48, 16], [16, 48], [48, 48]].map(at)].join(" ");
})`

func (s *scene) picturesAreRight(t *testing.T, b *browser) {
	b.until(`$("#arriving img").naturalWidth > 0`, true)
	b.sees("#arriving", "not yet verified")
	b.click("#folders a", "formats")
	files, err := os.ReadDir("testdata")
	must(t, err)
	b.until(`$$("#files .tile").length`, len(files))
	for _, file := range files {
		want, width := "2 300 030 003 333", 64
		switch file.Name() {
		case "monochrome1.dcm":
			want = "2 000 111 222 333"
		case "large.jpg":
			width = 4288
		}
		tile := fmt.Sprintf(`find("#files .tile", %q)`, file.Name())
		b.do(tile + ".scrollIntoView()")
		b.until(quarters+"("+tile+`.querySelector("img"))`, want)
		b.do(tile + ".click()")
		b.until(`text("#title")`, "formats/"+file.Name())
		b.until(quarters+`($("#stage img"))`, want)
		b.until(`$("#stage img").naturalWidth`, width)
		b.closeViewer()
	}
}

const (
	firstAndCount = `$("#files:not([aria-busy]) h3").innerText + " " + $$("#files .tile").length`
	focused       = `document.activeElement.querySelector("h3").innerText`
)

func (s *scene) paging(_ *testing.T, b *browser) {
	b.click("#path a", "All peers")
	b.click("#folders a", "trap")
	b.click("#folders a", "night")
	b.until(firstAndCount, "099.pgm 48")
	for _, turn := range [][2]string{{"Next", "051.pgm 48"}, {"Next", "003.pgm 4"}, {"Previous", "051.pgm 48"}, {"First", "099.pgm 48"}, {"Last", "047.pgm 48"}} {
		b.click("#pager a[href]", turn[0])
		b.until(firstAndCount, turn[1])
	}
	b.until(`text("#pager a[href]")`, "First|Previous")
	b.choose("#day", "2020-01-11")
	b.until(firstAndCount, "010.pgm 11")
	b.sees("#files li:first-child", "2020")
	b.reload()
	b.until(firstAndCount+` + " " + $("#day").value`, "010.pgm 11 2020-01-11")
	b.choose("#day", "")
	b.until(firstAndCount, "099.pgm 48")
	b.choose("#order", "arrived")
	b.until(firstAndCount+` + " " + $("#day").checkVisibility()`, "099.pgm 48 false")
	for _, turn := range [][2]string{{"Last", "047.pgm 48"}, {"Previous", "095.pgm 48"}, {"Next", "047.pgm 48"}, {"First", "099.pgm 48"}} {
		b.click("#pager a[href]", turn[0])
		b.until(firstAndCount, turn[1])
	}
	b.choose("#order", "")
	b.until(firstAndCount, "099.pgm 48")
}

func (s *scene) keyboard(t *testing.T, b *browser) {
	b.do(`find("#files .tile", "054.pgm").focus()`)
	b.press(kb.ArrowRight)
	b.until(focused, "053.pgm")
	b.press(kb.Enter)
	b.until(`text("#title")`, "trap/night/053.pgm")
	for _, step := range [][2]string{{kb.ArrowRight, "052"}, {kb.ArrowRight, "051"}, {kb.ArrowLeft, "052"}, {kb.ArrowLeft, "053"}} { // across pages
		b.press(step[0])
		b.until(`text("#title")`, "trap/night/"+step[1]+".pgm")
	}
	b.until(`$("#stage img").alt`, "trap/night/053.pgm")
	b.press("z")
	b.until(`$("#stage img").clientWidth`, 8)
	b.press("d")
	eventually(t, "the download", func() bool {
		got, _ := os.ReadFile(filepath.Join(b.downloads, "053.pgm"))
		return bytes.Equal(got, trapPicture(53))
	})
	b.press(kb.Escape)
	b.until(focused, "053.pgm")

	b.press(kb.Enter)
	b.until(`$("#viewer").open`, true)
	b.back()
	b.until(`$("#viewer").open`, false)
}

func (s *scene) filesStayInert(_ *testing.T, b *browser) {
	b.visit(s.link + "#in=camera")
	b.sees("#files", markup+".pgm")
	b.until(`new Set($$("#files h3").map(h => h.innerText).filter(name => name.startsWith("IMG_0001"))).size`, 2)
	b.click("#files:not([aria-busy]) .tile", "page.html")
	b.sees("#stage", "There is no picture of this file")
	b.closeViewer()
	b.until(`$("#injected")`, "null")

	b.visit(s.link + "picture/" + s.seq(b.t, "camera/polyglot.html"))
	b.until(`document.contentType + " " + window.origin + " " + window.ran`, "image/gif null undefined")
}

func (s *scene) fetching(t *testing.T, b *browser) {
	b.visit(s.link)
	b.click("#tabs a", "Previews")
	b.until(`text("#tabs [aria-current]")`, "Previews")
	b.click("#folders a", "camera")
	b.until(`text("#path [aria-current]") + " " + text("#files:not([aria-busy]) h3").split("|").sort()`, "camera fetch.pgm,keep.pgm")
	b.do(`$("#files").scrollIntoView()`)
	b.until(`$("#files img").naturalWidth`, 96)
	b.do(`find("#files li", "fetch.pgm").querySelector("button").click()`)
	b.until(`text("#files h3")`, "keep.pgm")
	b.click("#tabs a", "Pictures")
	b.click("#files:not([aria-busy]) li:not(.partial) .tile", "fetch.pgm")
	b.sees("#caption", "site: "+markup)
	b.closeViewer()
	if files, _ := s.camera.Outbox().Offered(); files != 1 {
		t.Errorf("the camera has %d originals that were not asked for, want 1", files)
	}

	b.click("#tabs a", "Previews")
	b.until(`text("#files:not([aria-busy]) h3")`, "keep.pgm")
	b.click("#files .tile", "keep.pgm")
	b.sees("#fetch", "Fetch original (4.6\u00a0kB)")
	b.until(`$("#stage img").naturalWidth`, 96)
	b.press("+f")
	b.until(`$("#stage img").src.includes("/picture/") && $("#download").checkVisibility() && text("#title")`, "camera/keep.pgm")
	b.until(`$("#stage img").clientWidth / $("#stage").clientWidth`, 1.5)
	b.reload() // the preview's address leads to the original
	b.until(`$("#stage img").src.includes("/picture/") && text("#title")`, "camera/keep.pgm")
	b.press(kb.Escape)
	b.sees("#notice", "No original waits")
}

func (s *scene) queueAndPeers(_ *testing.T, b *browser) {
	b.visit(s.link + "#tab=queue")
	b.until(`text("#queue h3")`, "To strict|To away|To behind")
	b.sees("#queue .card:nth-child(1) .bad", "failed")
	b.sees("#queue .card:nth-child(2) .warn", "will be tried again")
	b.sees("#queue .card:nth-child(2)", "edged is not running there")
	b.sees("#queue .card:nth-child(2)", "And 15 more")
	b.sees("#queue .card:nth-child(3)", markup)

	b.click("#tabs a", "Peers")
	b.until(`$$("#peers h3").length`, s.office.Peers().Len())
	b.do(`find("#peers .card", "camera").querySelector("summary").click()`)
	b.sees("#peers figcaption", "Error in its latest receipts")
	b.until(`$("#peers circle title").textContent.startsWith("`+markup+`") && !$("#injected")`, true)
}

func (s *scene) changesKeepTheSelection(t *testing.T, b *browser) {
	b.visit(s.link + "#in=camera&order=arrived")
	b.sees("#files", "page.html")
	for i, selector := range []string{"#id", "#health .alarm:nth-of-type(1) p", "#files li:last-child h3"} {
		b.do(fmt.Sprintf(`getSelection().selectAllChildren($(%q)), window.selected = getSelection().toString()`, selector))
		name := fmt.Sprint("new", i, ".pgm")
		s.office.Health().Set(health.Warning{Kind: health.Watch, Text: name}, "/new")
		deliver(t, s.camera, s.office, name, trapPicture(i))
		b.sees("#files li:first-child", name)
		b.until(fmt.Sprintf(`$("#health").textContent.toLowerCase().includes(%q)`, name), true)
		b.until(`selected.length > 0 && selected === getSelection().toString()`, true)
	}
	_, err := s.office.Inbox().Remove("camera/new2.pgm")
	must(t, err)
	b.sees("#files li:first-child", "new1.pgm")
}

func (s *scene) phone(_ *testing.T, b *browser) {
	b.resize(320, 640)
	for _, tab := range []string{"Gateways", "Queue", "Peers", "Pictures"} {
		b.click("#tabs a", tab)
		b.until(`text("#tabs [aria-current]")`, tab)
		b.until(`document.documentElement.scrollWidth <= document.documentElement.clientWidth`, true)
	}
}

func (s *scene) healthDoesNotFlatter(_ *testing.T, b *browser) {
	b.click("#tabs a", "Gateways")
	b.until(`/As reported (just now|\d+ minutes? ago):\s+Queued/.test(find("#gateways .card", "camera").innerText)`, true)

	const hide = `Object.defineProperty(document, "hidden", {value: %t, configurable: true}), document.dispatchEvent(new Event("visibilitychange"))`
	const live, status = `(await import("./live.js"))`, `(await import("./status.js"))`
	b.until(live+`.feed.trouble === "" && (`+fmt.Sprintf(hide, true)+`)`, true)
	b.until(live+`.feed.trouble + " " + /^\(\d+\) /.test(document.title)`, "connecting true")

	// No rows come to a hidden tab, so the test can give it those of a fleet.
	warnings := func(rows string) string {
		return `(` + live + `.rows.clear(), Object.entries({` + rows + `}).forEach((live => ([key, row]) => live.rows.set(key, row))(` + live + `)), ` + status + `.alarms().map(a => a.key))`
	}
	const waiting = `"queue/1": {front: [{state: "relayed", added: 1}]}, "peer/1": {name: "hub", state: "relay", seen: %s}`
	b.until(warnings(fmt.Sprintf(waiting, "1")), "uncollected")
	b.until(warnings(fmt.Sprintf(waiting, live+".feed.now")), "")
	b.until(warnings(`"gateway/1": {name: "cam", state: "unused"}`), "unused")
	b.do(fmt.Sprintf(hide, false))
}

func (s *scene) oldFiguresLookOld(_ *testing.T, b *browser) {
	const look = `$("#stale").hidden + " " + getComputedStyle($("#totals")).opacity + " " + document.title.startsWith("(no answer)")`
	b.until(look, "true 1 false")

	s.hung.Store(true)
	b.do(`window.skew = 0, Date.now = (now => () => now() + skew)(Date.now)`)
	b.until(`(skew += 1000, `+look+`)`, "false 0.45 true")
	b.sees("#stale", "edged does not answer. What is shown is from")
	b.sees("#stale code", "systemctl restart edged")
	s.hung.Store(false)
	b.until(look, "true 1 false")

	s.restart()
	b.sees("#stale", "edged has restarted")
	b.until(look, "false 0.45 true")
}
