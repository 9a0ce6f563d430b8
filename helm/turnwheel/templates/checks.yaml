{{- /* Mistakes that span several values, which the schema cannot see. */}}
{{- $pools := include "turnwheel.pools" . | fromYaml }}
{{- if not $pools }}{{ fail "pools is empty, so nothing would run turns." }}{{ end }}

{{- if not (regexMatch "^[a-z][a-z0-9-]*$" (include "turnwheel.name" .)) }}
{{- fail "A Service's name must start with a letter and have no dot. Rename the release, or set fullnameOverride." }}
{{- end }}

{{- $served := list }}
{{- range $name, $pool := $pools }}
{{- $served = concat $served ($pool.queues | default (list "model" "tools")) }}
{{- with $pool.autoscaling }}
{{- if .enabled }}
{{- if not .prometheusUrl }}
{{- fail (printf "Pool %s needs autoscaling.prometheusUrl." $name) }}
{{- end }}
{{- if not $.Values.monitoring.serviceMonitor.enabled }}
{{- fail (printf "Pool %s scales on its metrics, so it needs monitoring.serviceMonitor.enabled." $name) }}
{{- end }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}
{{- fail (printf "Pool %s has autoscaling.minReplicas above maxReplicas." $name) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- if not (has "model" $served) }}{{ fail "No pool serves the queue `model`, so no turn would start." }}{{ end }}
{{- if not (has "tools" $served) }}{{ fail "No pool serves the queue `tools`, so its calls would never run." }}{{ end }}

{{- /* Unless workspace.queue says which it is, any tool queue of a workspace pool may be the workspace's. */}}
{{- range $name, $pool := $pools }}
{{- if $pool.workspace }}
{{- $needVolume := compact (list $.Values.workspace.queue) | default $pool.queues }}
{{- range $otherName, $other := $pools }}
{{- if not $other.workspace }}
{{- if not $other.queues }}
{{- fail (printf "Pool %s serves every queue, the workspace's too, but has no workspace volume. List its queues." $otherName) }}
{{- end }}
{{- range without $other.queues "model" }}
{{- if or (not $needVolume) (has . $needVolume) }}
{{- fail (printf "Pools %s and %s both serve the queue `%s`, but only %s has the workspace volume. Serve the workspace's queue only from pools that have it, and name that queue in workspace.queue." $name $otherName . $name) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- range $name, $server := pick .Values "redis" "archive" }}
{{- if and $server.external.url $server.external.urlSecret.name }}
{{- fail (printf "Set %s.external.url or %s.external.urlSecret.name, not both." $name $name) }}
{{- end }}
{{- if regexMatch "://[^/@:]*:[^@]+@|password=" $server.external.url }}
{{- fail (printf "%s.external.url holds a password. Use %s.passwordSecret or %s.external.urlSecret." $name $name $name) }}
{{- end }}
{{- end }}
{{- if and .Values.redis.external.partitions (not .Values.redis.external.urlSecret.name) (not (contains "+cluster://" .Values.redis.external.url)) }}
{{- fail "redis.external.partitions needs a cluster: a redis+cluster:// or rediss+cluster:// URL." }}
{{- end }}
{{- if and .Values.webhook.url (not .Values.webhook.signingSecret.name) }}
{{- fail "webhook.url needs webhook.signingSecret.name." }}
{{- end }}
{{- if and .Values.gateway.ingress.enabled (not .Values.gateway.ingress.host) }}
{{- fail "gateway.ingress.enabled needs gateway.ingress.host." }}
{{- end }}
