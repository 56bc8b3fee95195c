package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/edged/edged/codec"
)

// The roles of nodes that sign no false receipts. The others' is their cheat.
const (
	roleHonest  = "honest"
	roleAccuser = "accuser"
)

// A plan is all that a scenario's seed decides. Nodes are known by their index.
type plan struct {
	names   []string
	roles   []string
	witness []bool
	peers   [][]int
	honest  []int

	victim                 int   // of the accusers
	impersonated, tampered []int // one honest node for each impostor, and for each tamperer

	files                      []shipment
	cuts, partitions, restarts []fault
}

// A shipment is one file for one peer.
type shipment struct {
	at       time.Duration
	from, to int
	image    int
	fidelity codec.Fidelity
}

// A fault strikes some nodes for a while. Those of one kind do not overlap.
type fault struct {
	at, lasts time.Duration
	nodes     []int
}

func newPlan(s Scenario, images [][]byte) *plan {
	r := rand.New(rand.NewPCG(s.Seed, 0))
	p := &plan{roles: make([]string, s.Nodes), witness: make([]bool, s.Nodes), peers: make([][]int, s.Nodes)}
	for i := range s.Nodes {
		p.names = append(p.names, fmt.Sprintf("gw%0*d", len(fmt.Sprint(s.Nodes-1)), i))
	}
	if s.Topology == Hub {
		p.names[0], p.roles[0] = "hub", roleHonest
	}
	p.cast(s, r)
	p.connect(s, r)
	p.ship(s, r, images)
	one := func() []int { return []int{r.IntN(s.Nodes)} }
	p.cuts = spread(s.Cuts, s.Duration, r, one)
	p.restarts = spread(s.Restarts, s.Duration, r, one)
	p.partitions = spread(s.Partitions, s.Duration, r, func() []int { return r.Perm(s.Nodes)[:1+r.IntN(s.Nodes/2)] })
	return p
}

// cast deals the roles. Accusers are always witnesses, and cheaters may be.
func (p *plan) cast(s Scenario, r *rand.Rand) {
	for n, i := range r.Perm(s.Nodes)[:s.witnesses()] {
		if p.witness[i] = true; n < s.Accusers {
			p.roles[i] = roleAccuser
		}
	}
	cheats := s.Cheats
	if len(cheats) == 0 {
		cheats = Cheats()
		r.Shuffle(len(cheats), func(i, j int) { cheats[i], cheats[j] = cheats[j], cheats[i] })
	}
	dealt := 0
	for _, i := range r.Perm(s.Nodes) {
		switch {
		case p.roles[i] == "" && dealt < s.Cheaters:
			p.roles[i] = cheats[dealt%len(cheats)]
			dealt++
		case p.roles[i] == "" || p.roles[i] == roleHonest:
			p.roles[i], p.honest = roleHonest, append(p.honest, i)
		}
	}
	p.victim = pick(r, p.honest)
	for range s.Impostors {
		p.impersonated = append(p.impersonated, pick(r, p.honest))
	}
	for range s.Tamperers {
		if s.Topology == Hub { // where all honest files go
			p.tampered = append(p.tampered, 0)
		} else {
			p.tampered = append(p.tampered, pick(r, p.honest))
		}
	}
}

func (p *plan) connect(s Scenario, r *rand.Rand) {
	pair := func(a, b int) {
		if a != b && !slices.Contains(p.peers[a], b) {
			p.peers[a], p.peers[b] = append(p.peers[a], b), append(p.peers[b], a)
		}
	}
	for a := range s.Nodes {
		if s.Topology == Hub {
			pair(a, 0)
			continue
		}
		others := slices.DeleteFunc(r.Perm(s.Nodes), func(b int) bool { return b == a })
		for n, b := range others {
			if n < s.Peers || p.witness[b] {
				pair(a, b)
			}
		}
		if !slices.ContainsFunc(p.peers[a], p.isHonest) && p.isCheater(a) {
			pair(a, pick(r, p.honest)) // or nobody could catch it
		}
	}
}

// ship plans the files between honest nodes, spread evenly over the time.
func (p *plan) ship(s Scenario, r *rand.Rand, images [][]byte) {
	var routes [][2]int
	for _, from := range p.honest {
		for _, to := range p.peers[from] {
			if p.isHonest(to) && (s.Topology != Hub || to == 0) {
				routes = append(routes, [2]int{from, to})
			}
		}
	}
	if len(routes) == 0 {
		return
	}
	count := s.Files
	if count == 0 {
		var total int64
		for _, image := range images {
			total += int64(len(image))
		}
		rows := min(max(defaultBytes/(total/int64(len(images))+1)/int64(tableStep*len(s.Fidelities)), 1), tableRows)
		count = int(rows) * tableStep * len(s.Fidelities)
	}
	order := r.Perm(len(images))
	for i := range count {
		route := pick(r, routes)
		p.files = append(p.files, shipment{
			at: s.Duration / time.Duration(count) * time.Duration(i), from: route[0], to: route[1],
			image: order[i/len(s.Fidelities)%len(order)], fidelity: s.Fidelities[i%len(s.Fidelities)],
		})
	}
}

// spread gives each of so many faults its share of the time, and lets it last up to half of that.
func spread(count int, over time.Duration, r *rand.Rand, nodes func() []int) (faults []fault) {
	for i := range count {
		share := over / time.Duration(count)
		half := func() time.Duration { return time.Duration(r.Int64N(int64(share/2) + 1)) }
		faults = append(faults, fault{at: share*time.Duration(i) + half(), lasts: half(), nodes: nodes()})
	}
	return faults
}

func (p *plan) isHonest(i int) bool  { return p.roles[i] == roleHonest }
func (p *plan) isCheater(i int) bool { return !p.isHonest(i) && p.roles[i] != roleAccuser }

func pick[T any](r *rand.Rand, among []T) T { return among[r.IntN(len(among))] }
