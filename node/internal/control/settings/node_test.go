package settings

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/edged/edged/node/config"
)

func TestTagsAndTheNodesSettingsOutlastARestore(t *testing.T) {
	s, err := parse([]byte("log_level = 'info'\nsend_memory = 'auto'\nreceive_memory = '32 MiB'\nwatch_settle = '20s'\n" +
		"[[watch]]\npath = '/a'\ntags = { site = 'north' }\nto = 'x'"))
	if err != nil {
		t.Fatal(err)
	}
	if f, err := folder(s.Watches[0]); err != nil || f.Tags["site"] != "north" || !strings.HasPrefix(s.Watches[0].Priority, upgradeMark) {
		t.Errorf("%v is %+v: %v", s, f, err)
	}
	text, _ := format(s)
	if again, err := parse(text); err != nil || !proto.Equal(again, s) || s.LogLevel == nil || s.SendMemory == nil {
		t.Errorf("%s is read as %v: %v", text, again, err)
	}
}

func TestSettingsThatCouldStrandAGatewayAreRefused(t *testing.T) {
	own := config.Default()
	own.SendMemory, own.ReceiveMemory, own.WakeTimeout = 20<<20, 20<<20, time.Minute
	for text, want := range map[string]string{
		"send_memory = '2 GiB'\nwatch_settle = '15s'":                          "INFO 2048 20 15s <nil>",
		"send_memory = '2 GiB'\nreceive_memory = '1 GiB'\nlog_level = 'debug'": "DEBUG 20 20 5s send_memory and receive_memory come to 3.0 GiB",
		"watch_settle = '16s'":    "INFO 20 20 5s a watch_settle of 16s is too long for wakes of 1m0s",
		"watch_settle = '2m'":     `from afar, watch_settle is from "1s" to "1m"`,
		"watch_settle = '0s'":     `from afar, watch_settle is from "1s" to "1m"`,
		"receive_memory = '1 MB'": `receive_memory cannot be "1 MB": the least is 16 MiB`,
		"log_level = 'auto'":      `log_level cannot be "auto"`,
	} {
		s, err := parse([]byte(text))
		got := fmt.Sprint(err)
		if err == nil {
			cfg, refusal := overlay(own, s, 4<<30)
			got = fmt.Sprintln(cfg.LogLevel, cfg.SendMemory>>20, cfg.ReceiveMemory>>20, cfg.WatchSettle, refusal)
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
