package unattended_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// guideFile returns what the camera guide has its reader put at path.
func guideFile(t *testing.T, path string) string {
	t.Helper()
	match := regexp.MustCompile(`(?s)` + regexp.QuoteMeta(path) + ` <<'EOF'\n(.*?)\nEOF\n`).FindSubmatch(read(t, "../../docs/guides/camera.md"))
	if match == nil {
		t.Fatalf("the guide writes no %s", path)
	}
	return string(match[1])
}

func TestCameraGuideSwitchesOffWhateverFailsOrHangs(t *testing.T) {
	t.Parallel()
	// With these, systemd never runs the script if edged fails to start, or hangs while it does.
	if key := regexp.MustCompile(`(?m)^(Requires|Requisite|BindsTo|After)=.*`).FindString(guideFile(t, "wake.service")); key != "" {
		t.Errorf("the unit has %s", key)
	}
	for mishap, stub := range map[string]string{"fails": "exit 1", "hangs": "exec sleep 20"} {
		dir := t.TempDir()
		for command, body := range map[string]string{
			"nmcli": stub, "rpicam-still": stub, "edgectl": stub, "rtcwake": "echo alarm",
			"systemctl": `[ "$1" = poweroff ] && exec echo off; ` + stub,
			"timeout":   `shift 3; exec /usr/bin/timeout 0.05 "$@"`,
		} {
			check(t, os.WriteFile(filepath.Join(dir, command), []byte("#!/bin/sh\n"+body), 0o700))
		}
		ctx, cancel := context.WithTimeout(t.Context(), patience()/8)
		cmd := exec.CommandContext(ctx, "sh", "-c", strings.ReplaceAll(guideFile(t, "/usr/local/bin/wake"), "/boot/", dir+"/"))
		cmd.Env = []string{"PATH=" + dir + ":/usr/bin:/bin"}
		out, _ := cmd.Output()
		if cancel(); string(out) != "alarm\noff\n" {
			t.Errorf("when each command %s, the script gets as far as %q", mishap, out)
		}
	}
}
