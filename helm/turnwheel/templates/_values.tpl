{{/* What follows from the values. Those that answer yes or no give "true" or nothing. */}}

{{/* Each pool's values laid over those of `worker`, as YAML. */}}
{{- define "turnwheel.pools" -}}
{{- $pools := dict -}}
{{- range $name, $own := .Values.pools -}}
{{- if kindIs "map" $own -}}
{{- $_ := set $pools $name (mergeOverwrite (deepCopy $.Values.worker) $own) -}}
{{- end -}}
{{- end -}}
{{- toYaml $pools -}}
{{- end -}}

{{- define "turnwheel.bundlesRedis" -}}
{{- if not (or .Values.redis.external.url .Values.redis.external.urlSecret.name) }}true{{ end -}}
{{- end -}}

{{- define "turnwheel.bundlesArchive" -}}
{{- with .Values.archive }}{{ if and .enabled (not (or .external.url .external.urlSecret.name)) }}true{{ end }}{{ end -}}
{{- end -}}

{{/* Takes a size in Mi or Gi. */}}
{{- define "turnwheel.mebibytes" -}}
{{- mul (regexFind "^[0-9]+" .) (ternary 1024 1 (hasSuffix "Gi" .)) -}}
{{- end -}}

{{- define "turnwheel.workspaceClaim" -}}
{{- .Values.workspace.existingClaim | default (printf "%s-workspace" (include "turnwheel.name" .)) -}}
{{- end -}}

{{/* Takes a list of the root and a reference. One with no name is to the chart's own Secret. */}}
{{- define "turnwheel.fromSecret" -}}
{{- $reference := last . -}}
valueFrom:
  secretKeyRef:
    name: {{ $reference.name | default (include "turnwheel.name" (first .)) | quote }}
    key: {{ $reference.key | quote }}
{{- end -}}
