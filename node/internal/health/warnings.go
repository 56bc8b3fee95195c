package health

import (
	"time"

	"github.com/edged/edged/node/config"
)

// The kinds. Their names are in reports and in the metrics.
const (
	Allowance  Kind = "allowance"
	Clone      Kind = "clone"
	Consumer   Kind = "consumer"
	Database   Kind = "db"
	Disk       Kind = "disk"
	Fleet      Kind = "fleet"
	Memory     Kind = "memory"
	Outdated   Kind = "outdated"
	PeerMemory Kind = "peer_memory"
	Queue      Kind = "queue"
	Refusal    Kind = "refusal"
	Room       Kind = "room"
	Settings   Kind = "settings"
	Silence    Kind = "quiet"
	Stuck      Kind = "stuck"
	Watch      Kind = "watch"
)

// explains returns the keys of the known causes for which files may wait for a peer.
func explains(peer string) []string {
	return []string{Allowance.key(""), Refusal.key(peer), Outdated.key(peer), Clone.key(peer)}
}

func retryMax(c config.Config) time.Duration   { return c.RetryMax }
func quietAfter(c config.Config) time.Duration { return c.QuietAfter }
func stuckAfter(c config.Config) time.Duration { return c.StuckAfter }

const (
	replaceClone = "On one of them, wait until `edgectl queue` is empty, stop edged, move its data folder away, and pair it again as a new node, or enrol it again in its fleet."
	seeWatchList = "`edgectl watch list` gives the cause"
	raiseMemory  = "raise `$1` in edged.toml if the machine has the memory, and see that its disk has room"
)

// The node itself.
var (
	DiskFull = Warning{Kind: Disk, Text: "the disk that holds $1 is full, or nearly", Advice: "free some of it: new files are refused when only min_free is left"}
	Repaired = Warning{
		Kind: Database, Text: "the database was damaged and has been repaired: $1",
		Advice: "Check the card and what is named here, then run `edgectl repair dismiss`.",
	}
	AllowanceSpent = Warning{
		Kind: Allowance, Text: "the allowance is spent, so only urgent files are sent",
		Advice: "wait until it renews, or raise `allowance` in edged.toml or in the fleet's settings; `edgectl allowance` shows what is used. From afar, both wait for a check-in, which can be many wakes away",
	}
	ReserveSpent = Warning{
		Kind: Allowance, Text: "the allowance and its reserve are spent, so no files are sent",
		Advice: "wait until it renews, since nothing may reach it from afar; or raise `allowance` in its edged.toml, or correct a wrong count as in `edgectl allowance --used 100MB` on the gateway itself",
	}

	ShortToSend    = Warning{Kind: Memory, Text: "pictures keep being sent uncoded, or without their references, for want of memory", Advice: raiseMemory}
	ShortToReceive = Warning{
		Kind: Memory, Text: "peers keep having to send pictures uncoded, or without their references, for want of memory here", Advice: raiseMemory,
	}
	Cloned = Warning{Kind: Clone, Text: "$1 sees another running node with this node's ID, as when a card is copied, and sends nothing to either", Advice: replaceClone}

	CannotJoin = Warning{Kind: Fleet, Text: "$1", Advice: "$2"}
	OtherBoard = Warning{
		Kind: Fleet, Text: "this card joined the fleet on another board, so several gateways may be running as this one",
		Advice: "If the card was only moved, run `edgectl repair dismiss`. If it was copied, give each copy a token, and an empty data folder once its queue is empty.",
	}
	CopiesJoin = Warning{
		Kind: Fleet, Text: "gateways with the identity of $1 have asked to join, so their cards are copies of one that had been started",
		Advice: "$2; then run `edgectl repair dismiss` here",
	}
	// FleetHeldUp is a task, its error and that error's advice.
	FleetHeldUp     = Warning{Kind: Fleet, Text: "$1: $2", Advice: "$3", Delay: retryMax, Starts: 8}
	SettingsRefused = Warning{
		Kind: Settings, Text: "settings from the owner: $1",
		Advice: "have the owner correct them with `edgectl fleet configure`, or change this gateway's edged.toml",
	}
)

// Its sources and consumers, each by its path or name.
var (
	FolderMissing = Warning{Kind: Watch, Text: "the watched folder $1 is missing or cannot be read", Advice: seeWatchList}
	FolderHeldUp  = Warning{Kind: Watch, Text: "files in the watched folder $1 cannot be sent or deleted", Advice: seeWatchList}
	FolderHung    = Warning{Kind: Watch, Text: "the watched folder $1 does not answer", Advice: "check its disk, or the server of its share; the watch goes on by itself"}
	CameraFails   = Warning{Kind: Watch, Text: "pictures of the camera $1 $2", Advice: seeWatchList}

	ConsumerFails = Warning{
		Kind: Consumer, Text: "consumer $1 fails: $2",
		Advice: "see its output; `edgectl consumer list` names the file, and `edgectl consumer skip $1` sets it aside",
	}
	ConsumerSetAside = Warning{
		Kind: Consumer, Text: "consumer $1 has set files aside",
		Advice: "`edgectl consumer list` names them; mend the cause and run `edgectl consumer retry $1`, or give them up with `edgectl inbox rm FILE`",
	}
	ConsumerStopped = Warning{
		Kind: Consumer, Text: "consumer $1 is not running, and its files keep the inbox over inbox_retention",
		Advice: "start it, or run `edgectl consumer remove $1`",
	}
)

// Its peers. The subject is the start of a peer's ID, and $1 its name.
var (
	NoRoom = Warning{
		Kind: Room, Text: "files from $1 are refused for lack of room", Lasts: true,
		Advice: "remove files with `edgectl inbox rm FILE`, free some of its disk, or raise its `inbox_quota` or `partial_quota`",
	}
	PeerOutdated = Warning{Kind: Outdated, Text: "$1 runs edged 0.1, which is too old, so no files go either way", Advice: "upgrade it; the files stay queued until then"}
	PeerCloned   = Warning{Kind: Clone, Text: "two running nodes have the ID of $1, as when a card is copied; their files arrive, but nothing is sent to them", Advice: replaceClone}
	PeerShort    = Warning{
		Kind: PeerMemory, Text: "pictures keep being sent uncoded, since $2 has too little memory to rebuild them",
		Advice: "raise `receive_memory` in edged.toml on $2; `edgectl queue history` shows what they cost",
	}
	PeerRefuses = Warning{
		Kind: Refusal, Text: "$1 refuses files: $2", Delay: retryMax, Starts: 2, Lasts: true,
		Advice: "mend that on $1; the files stay queued, and `edgectl queue` lists them",
	}

	FilesLost   = Warning{Kind: Queue, Text: "files for $1 are lost", Advice: "`edgectl queue` names them: send them again, or dismiss them with `edgectl queue cancel --lost`"}
	FilesFailed = Warning{Kind: Queue, Text: "files for $1 have failed", Advice: "`edgectl queue` says why: mend that and run `edgectl queue retry --all`, or cancel them"}

	PeerRemoved = Warning{
		Kind: Stuck, Text: "files wait for $1, which was removed from the fleet",
		Advice: "have the owner enrol its replacement with `edgectl fleet invite $1`, or drop them with `edgectl queue cancel --to $1`",
	}
	PeerEvicted = Warning{Kind: Stuck, Text: "files wait for $1, which is evicted", Advice: "reinstate or replace it, or drop them with `edgectl queue cancel --to $1`"}
	PeerDenied  = Warning{
		Kind: Stuck, Text: "files wait for $1, to which this node may no longer send",
		Advice: "$2, or drop them with `edgectl queue cancel --to $1`",
	}
	Uncollected = Warning{
		Kind: Stuck, Text: "files wait for $1 at the broker, and it does not fetch them", Delay: quietAfter, Starts: 6, Guess: true,
		Advice: "check that $1 runs and has a link; `edgectl peer list` says why it cannot be dialled",
	}
	Untaken = Warning{
		Kind: Stuck, Text: "files wait for $1, which has taken none for a long time", Delay: stuckAfter, Starts: 24, Guess: true,
		Advice: "`edgectl queue` says why",
	}
)

// What another node makes of a gateway's silence. The monitor learns their delay from each gateway's habits.
var (
	Quiet          = Warning{Kind: Silence, Text: "silent for much longer than $1", Advice: "check its power, its link and any camera"}
	QuietNearLimit = Warning{
		Kind: Silence, Text: "silent for much longer than $1, and its allowance was nearly spent",
		Advice: "if the allowance is spent, it is back when that renews; else check its power, its link and any camera",
	}
)
