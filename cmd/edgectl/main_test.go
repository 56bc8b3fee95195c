package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/edged/edged/internal/fleettest"
	"github.com/edged/edged/internal/suite"
)

func TestMain(m *testing.M) {
	fleettest.Main()
	testscript.Main(m, map[string]func(){"edgectl": main})
}

// TestScripts runs testdata/script against real edged processes on loopback.
func TestScripts(t *testing.T) {
	bin := buildPrograms(t)
	corpus := os.Getenv("EDGED_CORPUS")
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("CORPUS", corpus)
			env.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
			env.Values[daemonsKey{}] = map[string]*exec.Cmd{}
			return nil
		},
		Condition: func(name string) (bool, error) {
			if name != "corpus" {
				return false, fmt.Errorf("unknown condition %q", name)
			}
			return corpus != "", nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"start": start, "halt": halt, "pair": pair, "await": await, "capture": capture, "draw": draw, "sametree": sameTree,
			"nats": nats, "natsaddr": natsAddress,
		},
	})
}

func buildPrograms(t *testing.T) string {
	// The test cache does not see into "go build", so show it the sources that this package does not import.
	for _, dir := range []string{"../edged", "../../examples/client", "../../node/web"} {
		if _, err := os.ReadDir(dir); err != nil {
			t.Fatal(err)
		}
	}
	bin := t.TempDir()
	build := exec.Command("go", "build", fmt.Sprint("-race=", suite.Race()), "-ldflags=-s -w", "-o", bin, "../edged", "../../examples/client")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return bin
}

type daemonsKey struct{}

func daemons(ts *testscript.TestScript) map[string]*exec.Cmd {
	return ts.Value(daemonsKey{}).(map[string]*exec.Cmd)
}

// start DIR [FLAG...] runs edged on a free loopback port, with its log in DIR.log,
// and sets $DIR_id and $DIR_addr.
func start(ts *testscript.TestScript, _ bool, args []string) {
	name := args[0]
	log, err := os.Create(ts.MkAbs(filepath.Base(name) + ".log"))
	ts.Check(err)
	defer log.Close()
	bin := filepath.SplitList(ts.Getenv("PATH"))[0]
	cmd := exec.Command(filepath.Join(bin, "edged"), append([]string{"--dir", name, "--listen", "127.0.0.1:0"}, args[1:]...)...)
	cmd.Dir, cmd.Stderr = ts.MkAbs("."), log
	cmd.Env = []string{"GORACE=" + ts.Getenv("GORACE"), "CREDENTIALS_DIRECTORY=" + ts.Getenv("CREDENTIALS_DIRECTORY")}
	ts.Check(cmd.Start())
	daemons(ts)[name] = cmd
	ts.Defer(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})

	eventually(ts, func() (bool, string) {
		text := ts.ReadFile(log.Name())
		return strings.Contains(text, "msg=started") || strings.Contains(text, "edged: "), text
	})
	ts.Logf("%s", ts.ReadFile(log.Name()))
	ts.Check(ts.Exec("edgectl", "--dir", name, "status", "--json"))
	var status struct{ ID, Listen string }
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &status))
	ts.Setenv(name+"_id", status.ID)
	ts.Setenv(name+"_addr", status.Listen)
}

// halt DIR stops a daemon, which must exit cleanly.
func halt(ts *testscript.TestScript, _ bool, args []string) {
	cmd := daemons(ts)[args[0]]
	ts.Check(cmd.Process.Signal(syscall.SIGTERM))
	if err := cmd.Wait(); err != nil {
		ts.Fatalf("%v\n%s", err, ts.ReadFile(filepath.Base(args[0])+".log"))
	}
}

// pair A B adds each daemon to the other, with its address.
func pair(ts *testscript.TestScript, _ bool, args []string) {
	for i, name := range args {
		other := args[1-i]
		ts.Check(ts.Exec("edgectl", "--dir", name, "peer", "add", other, ts.Getenv(other+"_id"), ts.Getenv(other+"_addr")))
	}
}

// await PATTERN COMMAND... runs a command until its output matches.
func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile(args[0])
	eventually(ts, func() (bool, string) {
		err := ts.Exec(args[1], args[2:]...)
		return err == nil && pattern.MatchString(ts.ReadFile("stdout")), fmt.Sprint(err)
	})
}

func eventually(ts *testscript.TestScript, try func() (done bool, detail string)) {
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if done, detail := try(); done {
			return
		} else if time.Now().After(deadline) {
			ts.Fatalf("gave up waiting: %s", detail)
		}
	}
}

// capture VARIABLE PATTERN sets a variable to the pattern's first group in the last output.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("no match for %s", args[1])
	}
	ts.Setenv(args[0], match[1])
}

// draw FILE writes a noisy gradient as a PNG. FILE may hold Go's string escapes.
func draw(ts *testscript.TestScript, _ bool, args []string) {
	name, err := strconv.Unquote(`"` + args[0] + `"`)
	ts.Check(err)
	random := rand.New(rand.NewPCG(1, 2))
	picture := image.NewGray(image.Rect(0, 0, 200, 150))
	for i := range picture.Pix {
		picture.Pix[i] = uint8(i%200/2 + i/200/2 + random.IntN(12))
	}
	var b bytes.Buffer
	ts.Check(png.Encode(&b, picture))
	ts.Check(os.WriteFile(ts.MkAbs(name), b.Bytes(), 0o644))
}

// sametree A B checks that two folders hold the same files, by name, SHA-256 and modification time.
func sameTree(ts *testscript.TestScript, _ bool, args []string) {
	var trees [2]map[string]string
	for i, root := range args {
		tree := map[string]string{}
		folder := os.DirFS(ts.MkAbs(root))
		ts.Check(fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			info, err := entry.Info()
			ts.Check(err)
			data, err := fs.ReadFile(folder, name)
			tree[name] = fmt.Sprintf("%x %d", sha256.Sum256(data), info.ModTime().Unix())
			return err
		}))
		trees[i] = tree
	}
	if len(trees[0]) == 0 || len(trees[0]) != len(trees[1]) {
		ts.Fatalf("the folders hold %d and %d files", len(trees[0]), len(trees[1]))
	}
	for name, want := range trees[0] {
		if got := trees[1][name]; got != want {
			ts.Fatalf("%s: got %q, want %q", name, got, want)
		}
	}
}
