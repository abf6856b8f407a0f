package config

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"sync"

	"k8s.io/klog/v2"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/durable"
)

// ErrNoLabels means that rules match on node labels, which are not known yet.
var ErrNoLabels = errors.New("the node's labels are not known yet")

// Source is the configuration of a running node: the rules of the file that
// match the node's labels. While those cannot be had it is the last good one,
// which it stores so that a restart does not change that.
type Source struct {
	// Path is the file, or "" for the default configuration.
	Path string
	// LastGood is where to store the configuration in force.
	LastGood string
	// Labels returns the node's labels once they are known.
	Labels func() (map[string]string, bool)

	mu      sync.Mutex
	current *v1alpha1.Config
	err     error
}

// Current returns the configuration in force, or nil before there is one. The
// same pointer means the same configuration.
func (s *Source) Current() *v1alpha1.Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// Valid reports whether the file could be used when it was last read.
func (s *Source) Valid() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err == nil || errors.Is(s.err, ErrNoLabels)
}

// Reload reads the file and the labels again, and says why if it cannot use them.
func (s *Source) Reload(ctx context.Context) error {
	next, err := s.resolve()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err = err; err != nil {
		if stored, err := Load(s.LastGood); err == nil && s.current == nil {
			s.current = &stored
		}
		return s.err
	}
	if s.current != nil && reflect.DeepEqual(*s.current, next) {
		return nil
	}
	s.current = &next
	if s.Path == "" {
		return nil
	}
	klog.FromContext(ctx).Info("Applying the configuration", "rules", len(next.Rules))
	data, err := json.Marshal(next)
	if err == nil {
		err = durable.WriteFile(s.LastGood, data, 0o644)
	}
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot store the configuration for a restart to fall back on")
	}
	return nil
}

func (s *Source) resolve() (v1alpha1.Config, error) {
	config, err := Load(s.Path)
	if err != nil || !config.UsesLabels() {
		return config, err
	}
	labels, known := s.Labels()
	if !known {
		return config, ErrNoLabels
	}
	return config.OnNode(labels), nil
}
