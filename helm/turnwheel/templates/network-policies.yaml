{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $peers := dict "worker" .metricsFrom }}
{{- if $.Values.gateway.enabled }}{{ $_ := set $peers "gateway" .gatewayFrom }}{{ end }}
{{- if $.Values.flower.enabled }}{{ $_ := set $peers "flower" .flowerFrom }}{{ end }}
{{- if include "turnwheel.bundlesRedis" $ }}
{{- $release := dict "podSelector" (dict "matchLabels" (include "turnwheel.selector" (dict "root" $) | fromYaml)) }}
{{- $_ := set $peers "redis" (prepend .redisFrom $release) }}
{{- end }}
{{- if include "turnwheel.bundlesArchive" $ }}
{{- $workers := include "turnwheel.selector" (dict "root" $ "component" "worker") | fromYaml }}
{{- $_ := set $peers "archive" (prepend .archiveFrom (dict "podSelector" (dict "matchLabels" $workers))) }}
{{- end }}

{{- range $component, $from := $peers }}
{{- $part := dict "root" $ "component" $component }}
{{- $isServer := has $component (list "redis" "archive") }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "turnwheel.metadata" $part | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "turnwheel.selector" $part | nindent 6 }}
  policyTypes: [Ingress{{ if $isServer }}, Egress{{ end }}]
  {{- /* A rule with no peers would admit everyone. */}}
  {{- with $from }}
  ingress:
    - from: {{- toYaml . | nindent 8 }}
      ports:
        - port: {{ ternary $component "http" $isServer }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
