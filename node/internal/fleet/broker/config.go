package broker

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	_ "embed"
	"encoding/pem"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/jwt/v2"
)

// ClusterOffset is how far above its client port a server listens for the other servers.
const ClusterOffset = 2000

// These are filled in by os.Expand. With text/template the linker would keep every
// exported method, and the daemon would be megabytes larger.
var (
	//go:embed server.conf.tmpl
	serverTemplate string
	//go:embed cluster.conf.tmpl
	clusterTemplate string
)

// ConfigFile returns the name of a server's configuration, counting from 0.
func ConfigFile(server int) string { return fmt.Sprintf("nats-%d.conf", server+1) }

type endpoint struct {
	host string
	port int
}

func (e endpoint) String() string { return net.JoinHostPort(e.host, strconv.Itoa(e.port)) }

func (e endpoint) cluster() endpoint { return endpoint{e.host, e.port + ClusterOffset} }

// listen is on all interfaces, since a public address is often not the machine's own.
func (e endpoint) listen() string {
	if e.host != "localhost" && !net.ParseIP(e.host).IsLoopback() {
		e.host = "0.0.0.0"
	}
	return e.String()
}

// CheckServers says what is wrong with the addresses of a fleet's servers.
func CheckServers(servers []string) error {
	_, err := parseServers(servers)
	return err
}

func parseServers(servers []string) (list []endpoint, err error) {
	if len(servers) == 0 || len(servers) == 2 {
		return nil, errors.New("name one server, or at least three: a cluster of two stops when either does")
	}
	hostName := regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	for _, address := range servers {
		host, portText, err := net.SplitHostPort(address)
		port, _ := strconv.Atoi(portText)
		ip := net.ParseIP(host)
		if err != nil || ip == nil && !hostName.MatchString(host) || ip.IsUnspecified() || port < 1 || port > math.MaxUint16-ClusterOffset {
			return nil, fmt.Errorf("the server %q must be HOST:PORT as the gateways reach it, such as nats.example.com:4222", address)
		}
		if slices.Contains(list, endpoint{host, port}) {
			return nil, fmt.Errorf("the server %s is named twice", address)
		}
		list = append(list, endpoint{host, port})
	}
	return list, nil
}

// ServerFiles returns the contents of the files that the servers need, by name.
func (a Authority) ServerFiles(servers []string, account Account) (map[string]string, error) {
	endpoints, err := parseServers(servers)
	if err != nil {
		return nil, err
	}
	operator := jwt.NewOperatorClaims(a.operator().public)
	operator.Name, operator.SystemAccount = "edged", a.system().public
	operatorJWT, operatorErr := operator.Encode(a.operator())
	systemJWT, systemErr := jwt.NewAccountClaims(a.system().public).Encode(a.operator())
	accountJWT, accountErr := a.accountJWT(account)
	files, certificateErr := a.certificate(endpoints)
	if err := errors.Join(operatorErr, systemErr, accountErr, certificateErr); err != nil {
		return nil, err
	}
	for i, e := range endpoints {
		values := map[string]string{
			"number": strconv.Itoa(i + 1), "file": ConfigFile(i), "address": e.String(),
			"listen": e.listen(), "cluster_listen": e.cluster().listen(), "operator_jwt": operatorJWT,
			"system": a.system().public, "system_jwt": systemJWT, "account": a.account().public, "account_jwt": accountJWT,
		}
		for _, other := range endpoints {
			if other != e {
				values["routes"] += fmt.Sprintf("    \"nats://%s\"\n", other.cluster())
			}
		}
		value := func(name string) string { return values[name] }
		if len(endpoints) > 1 {
			values["cluster"] = os.Expand(clusterTemplate, value)
		}
		files[ConfigFile(i)] = os.Expand(serverTemplate, value)
	}
	return files, nil
}

// certificate makes the one certificate that all servers share. Gateways pin its
// key. Servers check each other's names and dates, so it has the former and never expires.
func (a Authority) certificate(endpoints []endpoint) (map[string]string, error) {
	seed := a("tls")
	key := ed25519.NewKeyFromSeed(seed[:])
	cert := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		Subject:      pkix.Name{CommonName: "edged"},
		NotBefore:    time.Unix(0, 0),
		NotAfter:     time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
	}
	for _, e := range endpoints {
		if ip := net.ParseIP(e.host); ip != nil {
			cert.IPAddresses = append(cert.IPAddresses, ip)
		} else {
			cert.DNSNames = append(cert.DNSNames, e.host)
		}
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, cert, cert, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	return map[string]string{
		"server.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		"server.key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
	}, errors.Join(certErr, keyErr)
}
