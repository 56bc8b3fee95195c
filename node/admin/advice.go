package admin

import (
	"regexp"
	"strings"
)

var (
	// A command stands between backticks, or between quotes in some advice of 0.2. " on " after it names its place already.
	advisedCommand = regexp.MustCompile("[`\"]edgectl ([^`\"]+)[`\"]( on )?")
	remoteCommand  = regexp.MustCompile(`^(` + strings.Join(GatewayCommands, "|") + `)\b`)
	ownersCommand  = regexp.MustCompile(`^fleet (allow|config|configure|invite|reinstate|remove)\b`)
)

// AdviceAbout rewrites a gateway's advice for a reader on another node: each command
// gets --on if the gateway takes it from there, and otherwise says where it is to be run.
func AdviceAbout(gateway string, takesCommands bool, advice string) string {
	return advisedCommand.ReplaceAllStringFunc(advice, func(found string) string {
		command := advisedCommand.FindStringSubmatch(found)[1]
		switch {
		case strings.HasSuffix(found, " on ") || ownersCommand.MatchString(command):
			return found
		case takesCommands && remoteCommand.MatchString(command):
			return "`edgectl --on " + gateway + " " + command + "`"
		}
		return "`edgectl " + command + "` on " + gateway
	})
}
