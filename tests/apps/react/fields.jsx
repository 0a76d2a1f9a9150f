// Controlled form fields. Each takes `value`, and passes the new value to `onChange`.

export function Input({ as: Element = "input", label, onChange, ...attributes }) {
  return (
    <label className="field">
      {label}
      <Element {...attributes} toolparamdescription={label} onChange={(event) => onChange(event.target.value)} />
    </label>
  );
}

export function Select({ label, options, onChange, ...attributes }) {
  function handleChange({ target }) {
    onChange(target.multiple ? Array.from(target.selectedOptions, ({ value }) => value) : target.value);
  }

  return (
    <label className="field">
      {label}
      <select {...attributes} toolparamdescription={label} onChange={handleChange}>
        {Object.entries(options).map(([value, text]) => <option key={value} value={value}>{text}</option>)}
      </select>
    </label>
  );
}

export function Checkbox({ label, name, value, onChange }) {
  return (
    <label>
      <input type="checkbox" name={name} checked={value} onChange={(event) => onChange(event.target.checked)} /> {label}
    </label>
  );
}

/** Radio buttons with a string `value`, or checkboxes with an array `value`. */
export function OptionGroup({ type, label, name, options, value, onChange }) {
  const isChecked = (option) => (type === "radio" ? value === option : value.includes(option));

  function handleChange({ target }) {
    if (type === "radio") onChange(target.value);
    else onChange(Object.keys(options).filter((option) => (option === target.value ? target.checked : isChecked(option))));
  }

  return (
    <div className="field" role="group" aria-label={label}>
      {label}
      {Object.entries(options).map(([option, text]) => (
        <label key={option}>
          <input type={type} name={name} value={option} checked={isChecked(option)} onChange={handleChange} /> {text}
        </label>
      ))}
    </div>
  );
}
