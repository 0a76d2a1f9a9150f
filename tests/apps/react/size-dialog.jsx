import { useEffect, useRef } from "react";
import { CHOOSE_SIZE, SIZES } from "../shared/tools.js";
import { useTool } from "./use-tool.js";

export default function SizeDialog({ onChoose, onCancel }) {
  const dialog = useRef(null);
  useEffect(() => void dialog.current.showModal(), []);
  useTool(CHOOSE_SIZE, ({ size }) => onChoose(size), [onChoose]);

  return (
    <dialog ref={dialog} onCancel={onCancel}>
      <h2>Choose a size</h2>
      <p className="row">
        {SIZES.map((size) => <button key={size} onClick={() => onChoose(size)}>{size}</button>)}
      </p>
    </dialog>
  );
}
