package lab

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// Files in configDir.
const (
	servingCert       = "apiserver.crt"
	servingKey        = "apiserver.key"
	serviceAccountKey = "service-account.key"
	tokenFile         = "tokens.csv"
	adminKubeconfig   = "admin.kubeconfig"
	kubeletKubeconfig = "kubelet.kubeconfig"
)

// writeCredentials writes those of the control plane, and the kubeconfigs of each node.
func (s *state) writeCredentials(nodes []*Lab) error {
	addresses := []net.IP{net.ParseIP(firstNodeIP), net.ParseIP(serviceIP)}
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", addresses, []string{"kubernetes.default.svc"})
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	admin := rand.Text()
	tokens := fmt.Appendf(nil, "%s,admin,admin,system:masters\n", admin)
	for _, node := range nodes {
		kubelet := rand.Text()
		tokens = fmt.Appendf(tokens, "%s,system:node:%s,kubelet,system:nodes\n", kubelet, node.Name())
		err := errors.Join(
			node.state.writeKubeconfig(adminKubeconfig, certPEM, admin),
			node.state.writeKubeconfig(kubeletKubeconfig, certPEM, kubelet),
		)
		if err != nil {
			return err
		}
	}
	return errors.Join(
		s.writeConfig(servingCert, certPEM),
		s.writeConfig(servingKey, keyPEM),
		s.writeConfig(serviceAccountKey, signingKey),
		s.writeConfig(tokenFile, tokens),
	)
}

func (s *state) writeKubeconfig(file string, ca []byte, token string) error {
	const name = "kerf-lab"
	config := clientcmdapi.NewConfig()
	config.Clusters[name] = &clientcmdapi.Cluster{Server: s.apiServerURL(), CertificateAuthorityData: ca}
	config.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: token}
	config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	config.CurrentContext = name
	return clientcmd.WriteToFile(*config, s.path(configDir, file))
}

func (s *state) writeConfig(file string, data []byte) error {
	return os.WriteFile(s.path(configDir, file), data, 0o600)
}

// connect makes the client, whose connections start on the lab's network.
func (l *Lab) connect() (err error) {
	if l.config, err = clientcmd.BuildConfigFromFlags("", l.Kubeconfig()); err != nil {
		return err
	}
	l.config.Dial = l.Dial
	l.config.QPS = -1
	l.client, err = kubernetes.NewForConfig(l.config)
	return err
}
