package daemon

import (
	"net"
	"strconv"

	"torpor/internal/serve/cli"
)

// advertised returns the address at which other nodes reach a cluster port.
func advertised(flag string, bound *net.TCPAddr) (string, error) {
	port := strconv.Itoa(bound.Port)
	if flag != "" {
		host, given, err := net.SplitHostPort(flag)
		if err != nil {
			host, given = flag, port
		}
		if number, err := strconv.ParseUint(given, 10, 16); err != nil || number == 0 || host == "" || net.ParseIP(host).IsUnspecified() {
			return "", cli.Usagef("--advertise %q: give the name or address by which other nodes reach this one, with a port if it is not that of --cluster", flag)
		}
		return net.JoinHostPort(host, given), nil
	}
	if !bound.IP.IsUnspecified() {
		return bound.String(), nil
	}
	addresses, err := net.InterfaceAddrs()
	if err != nil {
		return "", err
	}
	var found []string
	for _, address := range addresses {
		if ip, ok := address.(*net.IPNet); ok && ip.IP.IsGlobalUnicast() && ip.IP.To4() != nil {
			found = append(found, ip.IP.String())
		}
	}
	if len(found) != 1 {
		return "", cli.Usagef("--cluster listens on every address, and this machine has %v; say with --advertise which one other nodes should use", found)
	}
	return net.JoinHostPort(found[0], port), nil
}
