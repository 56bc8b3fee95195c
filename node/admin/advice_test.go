package admin

import "testing"

func TestAdviceWorksWhereItIsRead(t *testing.T) {
	for _, c := range []struct{ advice, withCommands, without string }{
		{"run `edgectl queue cancel --lost`.", "run `edgectl --on cam queue cancel --lost`.", "run `edgectl queue cancel --lost` on cam."},
		{`"edgectl watch list" says`, "`edgectl --on cam watch list` says", "`edgectl watch list` on cam says"}, // as 0.2 writes it
		{"`edgectl consumer list` says", "`edgectl consumer list` on cam says", "`edgectl consumer list` on cam says"},
		{"`edgectl fleet allow a b`", "`edgectl fleet allow a b`", "`edgectl fleet allow a b`"},
		{"`edgectl queue` on hub, and `allowance`", "`edgectl queue` on hub, and `allowance`", "`edgectl queue` on hub, and `allowance`"},
	} {
		if with, without := AdviceAbout("cam", true, c.advice), AdviceAbout("cam", false, c.advice); with != c.withCommands || without != c.without {
			t.Errorf("%s becomes %s, or %s", c.advice, with, without)
		}
	}
}
