package model

import (
	"maps"
	"regexp"
	"slices"
)

// The traits that an episode may have from start to end.
const (
	fleet            = "a fleet"
	groups           = "groups"
	sleeper          = "a camera that sleeps"
	metered          = "an allowance"
	lossy            = "lossy fidelities"
	previews         = "previews"
	forwarding       = "forwarding"
	retention        = "retention"
	briefWakes       = "wakes that end with the flush"
	offerRetention   = "offer_retention"
	littleMemory     = "little memory"
	billing          = "the owner's bill"
	changedOriginals = "originals that have changed"
)

var traits = []struct {
	name     string
	episodes float64 // the share of episodes that have it
	needs    string
}{
	{fleet, 0.65, ""},
	{groups, 0.6, fleet},
	{billing, 0.5, fleet},
	{sleeper, 0.35, ""},
	{briefWakes, 0.7, sleeper},
	{metered, 0.3, ""},
	{lossy, 0.4, ""},
	{previews, 0.4, ""},
	{offerRetention, 0.3, previews},
	{changedOriginals, 0.7, previews},
	{forwarding, 0.25, ""},
	{retention, 0.25, ""},
	{littleMemory, 0.2, ""},
}

// An operation is done to a machine whose node is running.
type operation struct {
	name     string
	weight   int
	episodes float64 // the share that have it, of the episodes with the trait that it needs
	needs    string
	do       func(*machine)
}

var operations = []operation{
	{"send", 16, 1, "", (*machine).send},
	{"send again", 4, 0.5, "", (*machine).sendAgain},
	{"send a batch", 3, 0.4, "", (*machine).sendBatch},
	{"add to a batch", 3, 0.4, "", (*machine).addToBatch},
	{"send more than a wake carries", 1, 0.7, sleeper, (*machine).sendLargeFile},
	{"send large pictures", 2, 1, littleMemory, (*machine).sendLargePictures},
	{"cancel", 4, 0.4, "", (*machine).cancel},
	{"take a picture", 16, 0.7, "", (*machine).takePicture},
	{"serve a snapshot", 6, 0.3, "", (*machine).serveSnapshot},
	{"swap two cards", 4, 0.3, "", (*machine).swapCards},
	{"chmod", 1, 0.5, "", (*machine).chmod},
	{"fetch", 5, 0.8, previews, (*machine).fetchSome},
	{"discard", 6, 0.7, previews, (*machine).discardSome},
	{"review a card", 2, 0.8, previews, (*machine).reviewCard},
	{"send a still scene", 2, 1, changedOriginals, (*machine).sendStillScene},
	{"restart a hub that holds offers", 1, 0.6, groups, (*machine).restartHubWithOffers},
	{"write a drive", 3, 0.4, "", (*machine).writeDrive},
	{"read an old drive", 2, 0.4, "", (*machine).readOldDrive},

	{"delete from the inbox", 6, 0.6, "", (*machine).takeFiles},
	{"take a folder as a file lands", 2, 0.3, "", (*machine).takeFolder},
	{"list new arrivals", 3, 0.4, "", (*machine).listNewArrivals},
	{"run a consumer", 8, 0.5, "", (*machine).runConsumer},
	{"skip a consumer's file", 5, 0.3, "", (*machine).skipFile},

	{"configure a watch", 4, 0.5, fleet, (*machine).configureWatch},
	{"run a command from the desk", 6, 0.5, fleet, (*machine).runCommand},
	{"run a command from a second desk", 1, 0.4, fleet, (*machine).inviteFromSecondDesk},
	{"enrol a camera from an image", 1, 0.4, fleet, (*machine).enrolFromImage},
	{"revoke or reinstate a hub", 2, 0.3, fleet, (*machine).revokeOrReinstate},
	{"revoke a hub while a camera sleeps", 2, 0.35, fleet, (*machine).revokeDuringSleep},
	{"remove a hub", 1, 0.4, fleet, (*machine).removeHub},
	{"leave or join the group", 2, 0.4, groups, (*machine).leaveOrJoinGroup},
	{"deny or allow", 2, 0.3, fleet, (*machine).denyOrAllow},
	{"stop or start the owner", 2, 0.4, fleet, (*machine).stopOrStartOwner},
	{"back up or restore the owner", 2, 0.3, fleet, (*machine).backUpOrRestoreOwner},
	{"stop or start the broker", 2, 0.4, fleet, (*machine).stopOrStartBroker},
	{"wipe the broker", 1, 0.3, fleet, (*machine).wipeBroker},
	{"copy the broker or put it back", 3, 0.3, fleet, (*machine).copyOrPutBackBroker},

	{"use up or renew the allowance", 4, 1, metered, (*machine).setAllowanceUsed},
	{"lower the allowance from afar, and raise it", 2, 0.8, metered, (*machine).lowerAndRaiseAllowance},

	{"cut links", 5, 0.7, "", func(m *machine) { m.net.Cut(m.name) }},
	{"part links", 2, 0.5, "", (*machine).part},
	{"close or open the firewall", 2, 0.5, fleet, (*machine).toggleFirewall},

	{"restart", 2, 0.7, "", func(m *machine) { m.halt(); m.boot() }},
	{"flush and switch off", 2, 0.5, "", (*machine).switchOff},
	{"cut the power now", 3, 1, "", (*machine).cutPowerAtRest},
	{"cut the power soon", 8, 0.9, "", func(m *machine) { m.doom(pick(m.world, 6, 15, 40), true) }},
	{"kill soon", 5, 0.5, "", func(m *machine) { m.doom(pick(m.world, 6, 15, 40), false) }},
	{"kill at the sync of a folder", 4, 0.4, "", (*machine).killAtSync},
	{"set the clock", 1, 0.5, "", (*machine).setClock},

	{"change records", 5, 0.3, "", (*machine).changeRecords},
	{"rotate keys", 2, 0.5, "", (*machine).rotate},
	{"fail one write", 4, 0.4, "", func(m *machine) { m.faulted = true; m.disk.FailAt(1 + m.rng.IntN(20)) }},
	{"fill or empty the disk", 3, 0.4, "", (*machine).fill},
	{"fill the card with pictures", 1, 0.4, "", (*machine).fillCard},
	{"damage the spool", 3, 0.3, "", (*machine).damageSpool},
	{"damage partials and caches", 2, 0.5, "", (*machine).damageCaches},
	{"damage the database", 3, 0.3, "", func(m *machine) { m.damageRecords(true, false) }},
	{"damage its copy", 2, 0.3, "", func(m *machine) { m.damageRecords(false, true) }},
	{"damage both", 1, 0.2, "", func(m *machine) { m.damageRecords(true, true) }},
	{"copy the folder or put it back", 4, 0.3, "", (*machine).copyOrPutBack},
	{"back up or restore", 4, 0.3, "", (*machine).backUpOrRestore},

	{"cancel a watch's file", 4, 0.4, "", (*machine).cancelWatched},
	{"rename a member", 2, 0.4, fleet, (*machine).rename},
	{stopProxy, 2, 0.3, "", (*machine).stopOrStartProxy},
}

// chooseMix leaves out about half of everything, so that one mishap does not hide another.
// It returns the operations, each as often as its weight says.
func (w *world) chooseMix() (urn []operation) {
	w.has = map[string]bool{"": true}
	for _, trait := range traits {
		w.has[trait.name] = w.chance(trait.episodes)
	}
	for _, op := range operations {
		w.has[op.name] = w.chance(op.episodes)
	}
	if *only != "" {
		for name := range w.has {
			w.has[name] = name == "" || name == "send" || regexp.MustCompile(*only).MatchString(name)
		}
	}
	for _, trait := range traits {
		w.has[trait.name] = w.has[trait.name] && w.has[trait.needs]
	}
	for _, op := range operations {
		if w.has[op.name] = w.has[op.name] && w.has[op.needs]; w.has[op.name] {
			urn = append(urn, slices.Repeat([]operation{op}, op.weight)...)
		}
	}
	maps.DeleteFunc(w.has, func(name string, has bool) bool { return !has || name == "" })
	w.tell("the episode has %q", slices.Sorted(maps.Keys(w.has)))
	return urn
}
