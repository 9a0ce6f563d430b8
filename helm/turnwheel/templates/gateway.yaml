{{- if .Values.gateway.enabled }}
{{- $gateway := .Values.gateway }}
{{- $part := dict "root" . "component" "gateway" "values" $gateway }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "turnwheel.metadata" $part | nindent 2 }}
spec:
  replicas: {{ $gateway.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {{- include "turnwheel.selector" $part | nindent 6 }}
  template:
    metadata: {{- include "turnwheel.podMetadata" $part | nindent 6 }}
    spec:
      {{- include "turnwheel.podSpec" $part | nindent 6 }}
      containers:
        - {{- include "turnwheel.container" $part | nindent 10 }}
          args: [turnwheel, serve, --host=0.0.0.0, --port=8000]
          ports:
            - {name: http, containerPort: 8000}
          env:
            {{- include "turnwheel.env" $part | nindent 12 }}
            - name: TURNWHEEL_API_TOKENS
              {{- include "turnwheel.fromSecret" (list . $gateway.tokensSecret) | nindent 14 }}
            {{- if $gateway.approverTokensSecret.name }}
            - name: TURNWHEEL_APPROVER_TOKENS
              {{- include "turnwheel.fromSecret" (list . $gateway.approverTokensSecret) | nindent 14 }}
            {{- end }}
          {{- include "turnwheel.probes" (dict "started" "/healthz" "live" "/healthz" "ready" "/readyz" "startupSeconds" 60) | nindent 10 }}
          lifecycle:
            # Requests keep arriving until every node has dropped this pod from the Service.
            preStop:
              sleep: {seconds: 5}
          volumeMounts: {{- include "turnwheel.volumeMounts" $part | nindent 12 }}
      volumes: {{- include "turnwheel.volumes" $part | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "turnwheel.metadata" (merge (pick $gateway.service "annotations") $part) | nindent 2 }}
spec:
  type: {{ $gateway.service.type }}
  selector: {{- include "turnwheel.selector" $part | nindent 4 }}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
{{ include "turnwheel.disruptionBudget" $part }}
{{- with $gateway.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{- include "turnwheel.metadata" (merge (pick . "annotations") $part) | nindent 2 }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecretName }}
  tls:
    - hosts: [{{ quote .host }}]
      secretName: {{ quote .tlsSecretName }}
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "turnwheel.partName" $part }}
                port: {name: http}
{{- end }}
{{- end }}
{{- end }}
