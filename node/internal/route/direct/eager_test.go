package direct

import (
	"crypto/tls"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/edged/edged/sim/wire"
)

// The client here waits for the server's settings before it makes a request, as that of edged 0.2 does.
func TestServerSendsItsSettingsInOneRecordWithItsAcknowledgement(t *testing.T) {
	simulate(t, wire.Options{Delay: time.Millisecond}, func(t *testing.T, network *wire.Network) {
		camera, hub := startPair(t, network)
		cfg, err := camera.opt.Key.ClientTLS(hub.id())
		must(t, err)
		raw, err := camera.opt.Dial(t.Context(), "hub:1")
		must(t, err)
		client := tls.Client(raw, cfg)
		defer client.Close()
		_, err = io.WriteString(client, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"+emptySettings)
		must(t, err)

		record := make([]byte, maxPayload)
		n, err := client.Read(record)
		must(t, err)
		if got := string(record[:n]); got[3] != emptySettings[3] || got == settingsAck || !strings.HasSuffix(got, settingsAck) {
			t.Errorf("the first record is %q", got)
		}
	})
}
