package kubectl

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-dra/kerf/internal/cluster"
	"github.com/kerf-dra/kerf/internal/cluster/load"
)

var notInBindingName = regexp.MustCompile(`[^a-zA-Z0-9.]+`)

// rightsToAskNodes says what an administrator must grant so that the user can reach the node driver's pods.
func (p *plugin) rightsToAskNodes(ctx context.Context, c *cluster.Cluster) string {
	release, user := load.Releases(c)[0], p.userName(ctx)
	role := release.Name + "-load-reader"
	binding := role + "-" + notInBindingName.ReplaceAllString(user, "-")
	quotedUser := "'" + strings.ReplaceAll(user, "'", `'\''`) + "'"
	return fmt.Sprintf("beside the ClusterRole %s-viewer, it takes a binding that an administrator creates with "+
		"`kubectl create rolebinding %s -n %s --role %s --user %s`", release.Name, binding, release.Namespace, role, quotedUser)
}

// userName returns the user's name as the API server knows it, or a placeholder.
func (p *plugin) userName(ctx context.Context) string {
	const placeholder = "USER"
	client, err := p.client()
	if err != nil {
		return placeholder
	}
	review, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return placeholder
	}
	return review.Status.UserInfo.Username
}
