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

// A sleeping camera that lacked these could not delete from its folder, or could not start without its passphrase.
func TestAWakeIsGivenTheDropInsOfTheService(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	generator := strings.ReplaceAll(string(read(t, "../../packaging/edged-once.generator")), "/etc/systemd/system", root)
	write(t, filepath.Join(root, "generator"), []byte(generator))
	shell(t, root, `mkdir out edged.service.d; sh generator out
		echo folder >edged.service.d/camera.conf; echo passphrase >edged.service.d/override.conf; sh generator out`)
	var got string
	given, _ := filepath.Glob(filepath.Join(root, "out/edged-once.service.d/*"))
	for _, path := range given {
		got += string(read(t, path))
		// systemd applies drop-ins in the order of their names.
		if name := filepath.Base(path); name >= "once.conf" {
			t.Errorf("%s would undo the unit's own settings", name)
		}
	}
	if got != "folder\npassphrase\n" {
		t.Errorf("the unit is given %q", got)
	}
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
