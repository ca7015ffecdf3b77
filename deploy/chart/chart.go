// Package chart is Splice's Helm chart, from which `splice install` also takes its objects.
package chart

import "embed"

// Files are the defaults, and the templates that use nothing of Helm's but sprig, .Values and .Release.Namespace.
//
//go:embed values.yaml templates/rbac.yaml templates/controller.yaml templates/provider-aws.yaml
var Files embed.FS
