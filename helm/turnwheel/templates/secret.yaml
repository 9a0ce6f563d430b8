{{- $wanted := list }}
{{- if include "turnwheel.bundlesRedis" . }}{{ $wanted = append $wanted .Values.redis.passwordSecret }}{{ end }}
{{- if include "turnwheel.bundlesArchive" . }}{{ $wanted = append $wanted .Values.archive.passwordSecret }}{{ end }}
{{- if .Values.gateway.enabled }}{{ $wanted = append $wanted .Values.gateway.tokensSecret }}{{ end }}
{{- if .Values.flower.enabled }}{{ $wanted = append $wanted .Values.flower.passwordSecret }}{{ end }}

{{- /* Every value made earlier stays, so that a part that is turned off and on again keeps its own. */}}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (include "turnwheel.name" .)).data | default dict }}
{{- $generates := false }}
{{- range $wanted }}
{{- if not .name }}
{{- $generates = true }}
{{- $_ := set $data .key (get $data .key | default (randAlphaNum 48 | b64enc)) }}
{{- end }}
{{- end }}

{{- if $generates }}
apiVersion: v1
kind: Secret
{{- /* Kept after an uninstall, as the volumes are: backend services hold these values. */}}
metadata: {{- include "turnwheel.metadata" (dict "root" . "annotations" (dict "helm.sh/resource-policy" "keep")) | nindent 2 }}
type: Opaque
data: {{- toYaml $data | nindent 2 }}
{{- end }}
