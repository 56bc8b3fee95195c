package admin

import (
	"cmp"

	"github.com/edged/edged/node/internal/allowance"
	"github.com/edged/edged/node/internal/control/settings"
	"github.com/edged/edged/node/internal/outbox"
	"github.com/edged/edged/node/internal/watch"
)

// The states of a member's settings that clients act on.
const (
	SettingsWaiting = string(settings.Waiting)
	SettingsPending = string(settings.Pending)
	SettingsRefused = string(settings.Refused)
)

const (
	// Settling is the state of a watched file that may still be being written.
	Settling = "settling"
	// DeliveredAndSettling is the reason of one that only waits to be deleted.
	DeliveredAndSettling = watch.Delivered
)

// ErrNoAllowance is the answer of a node without an allowance to a question about it.
var ErrNoAllowance = allowance.ErrNone

// CheckPriority returns an error unless the API takes name as a priority.
func CheckPriority(name string) error {
	_, err := outbox.ParsePriority(name)
	return err
}

// CheckPreview returns an error unless the API takes these settings of previews together.
func CheckPreview(preview bool, size uint32, originals string) error {
	sendChanged, err := outbox.ParseOriginals(originals)
	return cmp.Or(err, outbox.CheckPreview(preview, int(size), sendChanged))
}
