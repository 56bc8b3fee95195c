package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/edged/edged/node/admin"
)

func TestEachAdvisedCommandIsWhole(t *testing.T) {
	source, err := os.ReadFile("../../node/internal/health/warnings.go")
	advised := regexp.MustCompile("`edgectl ([^`]+)`").FindAllStringSubmatch(string(source), -1)
	if err != nil || len(advised) < 10 {
		t.Fatalf("found %d commands (%v)", len(advised), err)
	}
	for _, advice := range advised {
		cmd, args, err := new(app).rootCommand().Find(strings.Fields(advice[1]))
		if err == nil {
			err = cmd.ParseFlags(args)
		}
		if err == nil && cmd.Name() != "configure" { // whose file only the owner knows
			err = cmd.ValidateArgs(cmd.Flags().Args())
		}
		if err != nil {
			t.Errorf("%s: %v", advice[0], err)
		}
		path := strings.TrimPrefix(cmd.CommandPath(), "edgectl ")
		remote := slices.Contains(remoteCommands, path) && !strings.HasPrefix(path, "fleet")
		if fromAfar := admin.AdviceAbout("cam", true, advice[0]); strings.Contains(fromAfar, "--on") != remote {
			t.Errorf("the desk is told %s", fromAfar)
		}
	}
}
