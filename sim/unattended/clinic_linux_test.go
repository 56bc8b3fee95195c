package unattended_test

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/edged/edged/internal/suite"
)

func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(program + " is not installed")
		}
	}
}

func shell(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.Command("bash", "-euc", script)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s\n%s", err, script, out)
	}
}

// inetd runs storescp for each connection, since by itself it listens on more than the loopback.
func inetd(t *testing.T, args ...string) (port string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	var wg sync.WaitGroup
	t.Cleanup(func() { listener.Close(); wg.Wait() })
	wg.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			if socket, err := conn.(*net.TCPConn).File(); err == nil {
				cmd := exec.CommandContext(t.Context(), "storescp", append(args, "--inetd", "--disable-host-lookup")...)
				cmd.Stdin = socket
				_ = cmd.Run() // its client tells
				socket.Close()
			}
			conn.Close()
		}
	})
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	return port
}

// followGuide runs a step of the clinic's guide below root, but for systemctl and edgectl. It returns the arguments of the latter.
func followGuide(t *testing.T, root, step string, replace ...string) (edgectl []string) {
	packaging, err := filepath.Abs("../../packaging")
	check(t, err)
	script := string(regexp.MustCompile("(?s)## " + step + "\\..*?```sh\n(.*?)```").FindSubmatch(read(t, "../../docs/guides/clinic.md"))[1])
	script = strings.NewReplacer(append(replace, "/usr/share/edged", packaging, "/etc/", root+"/etc/", "/srv/", root+"/srv/",
		"-o edged -g edged ", "", "sudo chattr +S", "synchronous", "sudo ", "")...).Replace(script)
	shell(t, root, `mkdir -p etc/edged etc/systemd/system/edged.service.d; touch args; systemctl() { :; }; edgectl() { echo "$@" >args; }; synchronous() { chattr +S "$1" || touch unsynced; }`+"\n"+script)
	return strings.Fields(string(read(t, filepath.Join(root, "args"))))
}

// dataSets returns what follows the header of each DICOM file, by its instance's number.
func dataSets(t *testing.T, dir string) map[string]string {
	sets := map[string]string{}
	for _, path := range filesIn(dir) {
		file := read(t, path)
		if number := regexp.MustCompile(`2\.25\.7(\d)`).FindSubmatch(file); number != nil {
			sets[string(number[1])] = string(file[144+binary.LittleEndian.Uint32(file[140:]):])
		}
	}
	return sets
}

// The study has a CT image, a JPEG, one in RLE, tomosynthesis, an old ultrasound's, and one that the archive will fail to store.
const makeStudy = `
image() {
	printf '%s\n' "(0008,0016) UI =$2" "(0008,0018) UI [2.25.7$1]" '(0008,1140) SQ' '(fffe,e000) na' '(0008,1155) UI [2.25.1]' '(fffe,e00d) na' '(fffe,e0dd) na' \
		'(0028,0002) US 1' '(0028,0004) CS [MONOCHROME2]' '(0028,0010) US 16' '(0028,0011) US 16' '(0028,0100) US 8' '(0028,0101) US 8' \
		'(0028,0102) US 7' '(0028,0103) US 0' '(7fe0,0010) OB =../pixels' | dump2dcm --write-xfer-little /dev/stdin $1
}
seq 200 | head -c 256 >pixels; mkdir study; cd study
image 1 CTImageStorage; image 2 UltrasoundImageStorage; image 3 MRImageStorage; image 4 BreastTomosynthesisImageStorage
image 5 RETIRED_UltrasoundImageStorage; image 0 CTImageStorage
dcmcjpeg --encode-baseline --uid-never 2 2; dcmcrle 3 3`

func TestClinicGuideTakesAMixedStudyToTheArchive(t *testing.T) {
	suite.Slow(t)
	t.Parallel()
	need(t, "storescp", "chattr")
	root, archive := t.TempDir(), t.TempDir()
	shell(t, root, makeStudy)
	clinic, hospital := newPair(t, brisk...)

	watch := followGuide(t, root, "2", "--to hospital", "--to "+hospital.name)
	unit := strings.ReplaceAll(string(read(t, filepath.Join(root, "etc/systemd/system/storescp.service"))), "\\\n", "")
	port := inetd(t, strings.Fields(regexp.MustCompile(`ExecStart=/usr/bin/storescp (.*) 11112`).FindStringSubmatch(unit)[1])...)
	// The first offers lossy compression too, which must not be chosen.
	shell(t, root, strings.ReplaceAll(`cd study; scan() { storescu --required --call EDGED 127.0.0.1 PORT "$@"; }
		scan --combine --propose-jpeg8 0 1; scan --propose-jpeg8 2; scan --propose-rle 3; scan 4 5`, "PORT", port))
	folder := filepath.Join(root, "srv/dicom")
	received := dataSets(t, folder)
	for _, path := range filesIn(folder) {
		if _, err := os.Stat(filepath.Join(root, "unsynced")); err == nil {
			t.Log("this file system has no synchronous folders")
		} else if pages, known := dirtyPages(t, path); known && pages > 0 {
			t.Errorf("the scanner takes %s as stored, and it is only in memory", filepath.Base(path))
		}
	}
	if scanned := dataSets(t, filepath.Join(root, "study")); len(scanned) != 6 || fmt.Sprint(scanned) != fmt.Sprint(received) {
		t.Fatalf("the scanner sent\n%q, and the folder has\n%q", scanned, received)
	}

	// A disc's index comes first.
	shell(t, root, `printf '%s\n' '(0002,0002) UI =MediaStorageDirectoryStorage' '(0002,0003) UI [2.25.2]' '(0004,1130) CS [DISC]' |
		dump2dcm --write-xfer-little --read-meta-info /dev/stdin DICOMDIR`)
	clinic.ctl("send", filepath.Join(root, "DICOMDIR"), "--to", hospital.name, "--wait")
	clinic.ctl(watch...)
	eventually(t, "all is at the hospital", func() bool { return hospital.holding("inbox") == 7 && len(filesIn(folder)) == 0 })
	clinic.ctl("send", filepath.Join(root, "study/1"), "--to", hospital.name, "--wait") // one that surely comes after the bad one

	blocked := filepath.Join(archive, "CT.2.25.70")
	check(t, os.Mkdir(blocked, 0o700))
	followGuide(t, root, "3", "pacs.example.com", "127.0.0.1", "=104", "="+inetd(t, "--accept-all", "--bit-preserving", "--output-directory", archive))
	background(t, "bash", "-c", `set -a; . "$0.env"; exec "$1" --dir "$2" consume pacs $CONSUME_FLAGS -- "$0"`,
		filepath.Join(root, "etc/edged/consumers/pacs"), filepath.Join(bin, "edgectl"), hospital.dir)
	eventually(t, "one is set aside", func() bool { return strings.Contains(fmt.Sprint(hospital.ctl("consumer", "list")), "skipped:1") })
	eventually(t, "the others have gone", func() bool { return hospital.holding("inbox") <= 1 })
	if left := dataSets(t, hospital.path("inbox")); left["0"] != received["0"] || len(filesIn(archive)) != 5 {
		t.Fatalf("the inbox has %q, and the archive %q", filesIn(hospital.path("inbox")), filesIn(archive))
	}

	check(t, os.Remove(blocked))
	hospital.ctl("consumer", "retry", "pacs")
	eventually(t, "the inbox is empty", func() bool { return hospital.holding("inbox") == 0 })
	if stored := dataSets(t, archive); fmt.Sprint(stored) != fmt.Sprint(received) {
		t.Errorf("the archive has\n%q, want\n%q", stored, received)
	}
}
